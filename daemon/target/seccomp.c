#include "daemon/target/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "daemon/target/access.h"
#include "daemon/target/seccomp_program.h"

#define CALL(name) #name, SYS_##name
#define FIRST 1
#define THIRD 4
#define FOURTH 8
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* Every call that the agent and its stubs make. Arguments that vary are such as do nothing. */
static const struct seccomp_call agent_calls[] = {
    {CALL(mmap),
     THIRD | FOURTH,
     {0, 0, PROT_READ | PROT_EXEC, ANONYMOUS | MAP_FIXED_NOREPLACE, -1}},
    {CALL(mmap),
     THIRD | FOURTH,
     {0, 0, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1}},
    {CALL(mmap), THIRD | FOURTH, {0, 0, PROT_READ, MAP_SHARED, -1}},
    {CALL(mprotect), THIRD, {0, 0, PROT_READ | PROT_WRITE}},
    {CALL(mprotect), THIRD, {0, 0, PROT_NONE}},
    {CALL(mremap), FOURTH, {1, 0, 0, MREMAP_MAYMOVE}},
    {CALL(munmap)},
    {CALL(munlock)},
    {CALL(madvise), THIRD, {0, 0, MADV_WIPEONFORK}},
    {CALL(madvise), THIRD, {0, 0, MADV_DONTFORK}},
    {CALL(madvise), THIRD, {0, 0, MADV_DONTDUMP}},
    {CALL(process_vm_readv), .may_fail = true},
    {CALL(memfd_create)},
    {CALL(newfstatat), 0, {-1}},
    {CALL(openat), THIRD, {-1, 0, O_RDWR | O_CLOEXEC}},
    {CALL(close), 0, {-1}},
    {CALL(ppoll), 0, {0, 0, 1}},
    {CALL(getpid)},
    {CALL(gettid)},
    {CALL(tgkill)},
    {CALL(sigaltstack)},
    {CALL(rt_sigaction)},
    {CALL(rt_sigprocmask)},
    {CALL(rt_sigpending)},
    {CALL(rt_sigtimedwait)},
    {CALL(rt_sigqueueinfo)},
    {CALL(rt_sigreturn)},
    {CALL(timer_create), 0, {0, 1}},
    {CALL(timer_settime), 0, {-1}},
    {CALL(timer_delete), 0, {-1}},
    {CALL(restart_syscall)},
    /* The last HOOK_CALLS are made only for the heap hooks. */
    {CALL(mprotect), THIRD, {0, 0, PROT_READ}},
    {CALL(madvise), THIRD, {0, 0, MADV_DONTNEED}},
    {CALL(futex), 0, {1, FUTEX_WAKE_OP_PRIVATE}},
};
#define HOOK_CALLS 3

/* Every call that profd.h makes because profd has attached. */
static const struct seccomp_call marker_calls[] = {
    {CALL(mmap), THIRD | FOURTH, {0, 0, PROT_READ | PROT_WRITE, MAP_SHARED, -1}},
    {CALL(mremap), FOURTH, {1, 0, 0, MREMAP_MAYMOVE}},
    {CALL(mremap), FOURTH, {1, 0, 0, MREMAP_MAYMOVE | MREMAP_FIXED}},
    {CALL(munmap)},
    {CALL(munlock)},
    {CALL(madvise), THIRD, {0, 0, MADV_DONTFORK}},
    {CALL(madvise), THIRD, {0, 0, MADV_DONTDUMP}},
    {CALL(madvise), THIRD, {0, 0, MADV_WIPEONFORK}},
    {CALL(readlinkat), 0, {-1}},
    {CALL(openat), THIRD, {-1, 0, O_RDWR | O_CLOEXEC}},
    {CALL(memfd_create)},
    {CALL(openat), THIRD, {-1, 0, O_RDONLY | O_CLOEXEC}},
    {CALL(read), 0, {-1}},
    {CALL(ftruncate), 0, {-1}},
    {CALL(lseek), 0, {-1}},
    {CALL(close), 0, {-1}},
    {CALL(prlimit64), FIRST | THIRD, {0, RLIMIT_FSIZE}},
    {CALL(prctl), FIRST, {PR_GET_SECCOMP}},
    {CALL(prctl), FIRST, {PR_GET_NAME}},
    {CALL(getpid)},
    {CALL(rt_sigprocmask)},
};

static const struct call_list {
    const struct seccomp_call *calls;
    size_t count;
} lists[] = {
    [CALLS_OF_AGENT] = {agent_calls, LENGTH(agent_calls) - HOOK_CALLS},
    [CALLS_OF_HOOKS] = {agent_calls, LENGTH(agent_calls)},
    [CALLS_OF_MARKERS] = {marker_calls, LENGTH(marker_calls)},
};

static int status_of(pid_t pid, struct procfs_status *status)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    return dir < 0 ? dir : procfs_status(dir, status);
}

/* The oldest ancestor that has all of a process's filters: filters are inherited and only ever
 * added, so with the same number it has the same ones. */
static pid_t filter_origin(pid_t pid, uint32_t filters)
{
    pid_t origin = 0;
    for (struct procfs_status status;
         pid > 0 && status_of(pid, &status) == 0 && status.seccomp_filters >= filters;
         pid = status.parent)
        if (status.seccomp_filters == filters)
            origin = pid;
    return origin;
}

/* A container's runtime gives one filter to every process that it starts there, and those alone
 * have no parent in the container's PID namespace. */
static bool share_a_container(pid_t a, pid_t b)
{
    AUTO(procfs_text_deinit) struct procfs_text first = {0};
    AUTO(procfs_text_deinit) struct procfs_text second = {0};
    AUTO_CLOSE int one = procfs_open(a), other = procfs_open(b);
    struct procfs_status status;
    struct stat ours, theirs;
    return procfs_status(one, &status) == 0 && !status.parent &&
           procfs_status(other, &status) == 0 && !status.parent &&
           fstatat(one, "ns/mnt", &ours, 0) == 0 && fstatat(other, "ns/mnt", &theirs, 0) == 0 &&
           ours.st_ino == theirs.st_ino && procfs_read(one, "cgroup", &first) == 0 &&
           procfs_read(other, "cgroup", &second) == 0 && strcmp(first.items, second.items) == 0;
}

static bool has_filters_of(pid_t origin, pid_t pid, uint32_t filters)
{
    pid_t other = filter_origin(pid, filters);
    return origin && other && (origin == other || share_a_container(origin, other));
}

/* The filters that a child of ours has may kill it, so it notes each call beforehand. */
static struct seccomp_verdict try_calls(enum seccomp_calls calls)
{
    const struct call_list *list = &lists[calls];
    volatile struct seccomp_verdict *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return (struct seccomp_verdict){0};
    pid_t child = _Fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0); /* no core file */
        shared->known = true;
        for (const struct seccomp_call *call = list->calls; call < list->calls + list->count;
             call++) {
            const long *words = call->arguments;
            shared->forbidden = (uint8_t)(call - list->calls + 1);
            if (call->number != SYS_rt_sigreturn &&
                syscall(call->number, words[0], words[1], words[2], words[3], words[4], words[5]) <
                    0 &&
                !call->may_fail && (errno == EPERM || errno == ENOSYS || errno == EACCES))
                _exit(0);
        }
        shared->forbidden = 0;
        _exit(0);
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    struct seccomp_verdict verdict = {shared->known, shared->forbidden, calls};
    munmap((void *)shared, sizeof *shared);
    return verdict;
}

struct seccomp_verdict seccomp_try(enum seccomp_calls calls, const struct procfs_status *thread,
                                   pid_t requester)
{
    uint32_t filters = thread->seccomp_filters;
    struct procfs_status own;
    if (thread->seccomp != SECCOMP_MODE_FILTER || !filters || status_of(getpid(), &own) < 0 ||
        own.seccomp_filters < filters)
        return (struct seccomp_verdict){.known = thread->seccomp == SECCOMP_MODE_DISABLED};
    /* A background daemon has lost its ancestors, but has the filters of whoever started it. */
    pid_t origin = filter_origin(thread->tgid, filters);
    if (!has_filters_of(origin, getpid(), filters) && !has_filters_of(origin, requester, filters))
        return (struct seccomp_verdict){0};
    struct seccomp_verdict verdict = try_calls(calls);
    verdict.known &= !verdict.forbidden || own.seccomp_filters == filters;
    return verdict;
}

bool seccomp_can_read(void)
{
    return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED && access_has_capability(CAP_SYS_ADMIN);
}

struct seccomp_verdict seccomp_read(enum seccomp_calls calls, pid_t tid)
{
    const struct call_list *list = &lists[calls];
    struct sock_filter code[BPF_MAXINSNS];
    struct __ptrace_syscall_info call;
    for (long index = 0;; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
        if (count < 0)
            return (struct seccomp_verdict){.known = index && errno == ENOENT};
        if (ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call) < 0)
            return (struct seccomp_verdict){0};
        for (size_t i = 0; i < list->count; i++)
            if (!seccomp_program_allows(code, (size_t)count, call.arch, &list->calls[i]))
                return (struct seccomp_verdict){true, (uint8_t)(i + 1), calls};
    }
}

const char *seccomp_forbidden_call(struct seccomp_verdict verdict)
{
    return verdict.known && verdict.forbidden
               ? lists[verdict.calls].calls[verdict.forbidden - 1].name
               : NULL;
}
