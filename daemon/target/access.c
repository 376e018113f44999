#include "daemon/target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/same_file.h"
#include "daemon/target/procfs.h"

#define AS_ROOT "run profd as root (sudo)"

enum {
    MAX_ANCESTORS = 4096
};

struct credentials access_self(void)
{
    return (struct credentials){getpid(), geteuid(), getegid()};
}

bool access_is_admin(const struct credentials *who)
{
    return who->uid == 0 || who->uid == geteuid();
}

static uint64_t effective_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return (uint64_t)sets[1].effective << 32 | sets[0].effective;
}

bool access_has_capability(int capability)
{
    return effective_capabilities() >> capability & 1;
}

int access_yama_scope(void)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    int result = procfs_read(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &text);
    if (result < 0)
        return result == -ESRCH ? -1 : 3; /* a setting that cannot be read allows nothing */
    return (int)strtol(text.items, NULL, 10);
}

static int judge_identity(const struct access_facts *facts, struct error *error)
{
    pid_t pid = facts->pid;
    const uid_t *uids = facts->target_uids;
    const gid_t *gids = facts->target_gids;
    const char *remedy = facts->uid ? AS_ROOT
                                    : "this root lacks CAP_SYS_PTRACE; grant it (for a container: "
                                      "--cap-add SYS_PTRACE)";
    if (uids[0] != facts->uid && uids[1] == uids[0] && uids[2] == uids[0])
        return error_set(error, -EPERM,
                         "process %d belongs to another user (uid %u, and you are %u): %s, or run "
                         "it as that user",
                         pid, uids[0], facts->uid, remedy);
    if (uids[0] != facts->uid || uids[1] != facts->uid || uids[2] != facts->uid)
        return error_set(error, -EPERM,
                         "process %d is set-uid or holds another user's id (real %u, effective %u, "
                         "saved %u), so tracing it takes CAP_SYS_PTRACE: %s",
                         pid, uids[0], uids[1], uids[2], remedy);
    if (gids[0] != facts->gid || gids[1] != facts->gid || gids[2] != facts->gid)
        return error_set(error, -EPERM,
                         "process %d runs under another group than your %u (real %u, effective %u, "
                         "saved %u), so tracing it takes CAP_SYS_PTRACE: %s",
                         pid, facts->gid, gids[0], gids[1], gids[2], remedy);
    if (facts->namespace == ACCESS_FOREIGN_NAMESPACE)
        return error_set(error, -EPERM,
                         "process %d is in a user namespace that you do not own: %s on the host",
                         pid, AS_ROOT);
    if (facts->more_capabilities)
        return error_set(error, -EPERM,
                         "process %d has capabilities that you lack, so tracing it takes "
                         "CAP_SYS_PTRACE: %s",
                         pid, remedy);
    if (!facts->dumpable)
        return error_set(error, -EPERM,
                         "process %d is not dumpable (it changed its credentials, or called "
                         "prctl(PR_SET_DUMPABLE, 0)), so tracing it takes CAP_SYS_PTRACE: %s",
                         pid, remedy);
    return 0;
}

int access_judge(const struct access_facts *facts, struct error *error)
{
    if (facts->yama_scope >= 3)
        return error_set(error, -EPERM,
                         "Yama forbids all tracing (kernel.yama.ptrace_scope is 3), even by root: "
                         "lower it in /etc/sysctl.d and reboot");
    if (facts->capable || facts->namespace == ACCESS_OWNED_NAMESPACE)
        return 0;
    int result = judge_identity(facts, error);
    if (result < 0)
        return result;
    if (facts->yama_scope == 2)
        return error_set(error, -EPERM,
                         "Yama lets only holders of CAP_SYS_PTRACE trace (kernel.yama.ptrace_scope "
                         "is 2): " AS_ROOT ", or `sudo sysctl kernel.yama.ptrace_scope=0`");
    if (facts->yama_scope == 1 && !facts->descendant)
        return error_set(error, -EPERM,
                         "Yama lets you trace only what profd itself starts "
                         "(kernel.yama.ptrace_scope is 1), and not process %d: " AS_ROOT
                         ", start the program with `profd run -- CMD`, or `sudo sysctl "
                         "kernel.yama.ptrace_scope=0`",
                         facts->pid);
    return 0;
}

static bool descends_from(pid_t pid, const struct credentials *who)
{
    for (int i = 0; i < MAX_ANCESTORS && pid > 0; i++) {
        AUTO_CLOSE int dir = procfs_open(pid);
        struct procfs_stat stat;
        if (dir < 0 || procfs_stat(dir, &stat) < 0)
            return false;
        if (pid == who->pid)
            return pid == getpid() || stat.start_ns == who->start_ns;
        pid = stat.parent;
    }
    return false;
}

/* The user who makes a user namespace has every capability in it and in those below it. */
static int relate_namespace(int dir, uid_t uid)
{
    struct stat own, other;
    if (stat("/proc/self/ns/user", &own) < 0)
        return errno == ENOENT ? ACCESS_SAME_NAMESPACE : ACCESS_FOREIGN_NAMESPACE;
    AUTO_CLOSE int fd = openat(dir, "ns/user", O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        return ACCESS_SAME_NAMESPACE; /* profd cannot trace it; the other facts may say why */
    for (int relation = ACCESS_SAME_NAMESPACE; fd >= 0 && fstat(fd, &other) == 0;) {
        if (is_same_file(&other, &own))
            return relation;
        uid_t owner = 0;
        bool owned = ioctl(fd, NS_GET_OWNER_UID, &owner) == 0 && owner == uid;
        relation = owned ? ACCESS_OWNED_NAMESPACE : ACCESS_FOREIGN_NAMESPACE;
        AUTO_CLOSE int child = fd;
        fd = ioctl(child, NS_GET_PARENT);
    }
    return ACCESS_FOREIGN_NAMESPACE;
}

/* Another user counts as having no capability: what /proc shows of a client's may come from a
 * program that it ran after it had connected. */
static int judge_thread(int dir, const struct credentials *who, pid_t pid, struct error *error)
{
    struct procfs_status status;
    struct stat memory = {0};
    int result = procfs_status(dir, &status);
    if (result == 0 && fstatat(dir, "mem", &memory, 0) < 0)
        result = -ESRCH;
    if (result < 0)
        return error_system(error, result, "cannot inspect process %d", pid);
    uint64_t capabilities = who->uid == geteuid() ? effective_capabilities() : 0;
    struct access_facts facts = {
        .pid = pid,
        .uid = who->uid,
        .gid = who->gid,
        .target_uids = {status.uids[0], status.uids[1], status.uids[2]},
        .target_gids = {status.gids[0], status.gids[1], status.gids[2]},
        .capable = capabilities >> CAP_SYS_PTRACE & 1,
        .dumpable = memory.st_uid == status.uids[1], /* otherwise its files pass to root */
        .more_capabilities = status.permitted & ~capabilities,
        .namespace = relate_namespace(dir, who->uid),
        .yama_scope = access_yama_scope(),
    };
    /* A process that came from outside and is not dumpable stays protected in the namespace. */
    if (facts.namespace == ACCESS_OWNED_NAMESPACE && memory.st_uid == 0)
        facts.namespace = ACCESS_SAME_NAMESPACE;
    facts.descendant = facts.yama_scope == 1 && descends_from(pid, who);
    return access_judge(&facts, error);
}

/* Opening a process's memory takes the right to attach to it, security modules included. */
static int probe(int dir, const char *path)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : 0;
}

/* The main thread, unless that has exited before the others and so has no memory to judge by. */
static int open_live_thread(pid_t pid, struct error *error)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    struct procfs_stat stat = {0};
    int result = dir < 0 ? dir : procfs_stat(dir, &stat);
    if (result == -ESRCH)
        return error_set(error, result, "there is no process %d", pid);
    if (result < 0)
        return error_system(error, result, "cannot inspect process %d", pid);
    if (stat.kernel_thread)
        return error_set(error, -EPERM, "%d is a kernel thread, which cannot be traced", pid);
    if (!stat.exiting)
        return take_fd(&dir);
    pid_list tids = {0};
    procfs_threads(dir, &tids);
    int live = -1;
    for (size_t i = 0; i < tids.count && live < 0; i++) {
        AUTO_CLOSE int thread = procfs_open_thread(dir, tids.items[i]);
        if (thread >= 0 && procfs_stat(thread, &stat) == 0 && !stat.exiting)
            live = take_fd(&thread);
    }
    ARRAY_FREE(&tids);
    return live >= 0 ? live : error_set(error, -ESRCH, "process %d has exited", pid);
}

static int explain_refusal(int dir, pid_t pid, int code, struct error *error)
{
    if (code != -EACCES && code != -EPERM)
        return error_system(error, code == -ENOENT ? -ESRCH : code, "cannot inspect process %d",
                            pid);
    struct credentials self = access_self();
    int result = judge_thread(dir, &self, pid, error);
    if (result < 0)
        return result;
    if (faccessat(dir, "mem", R_OK, AT_EACCESS) < 0)
        return error_set(error, -EPERM,
                         "profd may not open the files of process %d in /proc: it needs "
                         "CAP_DAC_OVERRIDE besides CAP_SYS_PTRACE, or " AS_ROOT,
                         pid);
    return error_set(error, -EPERM,
                     "the kernel does not let profd trace process %d, though its user may: a "
                     "security module (AppArmor, SELinux, Landlock) or a user namespace confines "
                     "profd; see `dmesg` for a denial, or " AS_ROOT " outside the sandbox",
                     pid);
}

int access_check(const struct credentials *who, pid_t pid, struct error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    bool admin = access_is_admin(who);
    if (admin && probe(AT_FDCWD, path) == 0)
        return 0;
    AUTO_CLOSE int dir = open_live_thread(pid, error);
    if (dir < 0)
        return dir;
    int result = admin ? 0 : judge_thread(dir, who, pid, error);
    if (result == 0 && (result = probe(dir, "mem")) < 0)
        result = explain_refusal(dir, pid, result, error);
    /* An exiting process gives up its memory first, and then looks like one that is protected. */
    struct procfs_stat stat;
    if (result == -EPERM && (procfs_stat(dir, &stat) < 0 || stat.exiting))
        return error_set(error, -ESRCH, "process %d has exited", pid);
    return result;
}
