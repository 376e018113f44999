/* What this kernel, and profd's place on it, allow. */
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/protocol/sampling.h"
#include "daemon/command/checkup.h"
#include "daemon/target/access.h"
#include "daemon/target/kernel.h"
#include "daemon/target/seccomp.h"

#define LOOSEN_FILTER(call)                                                                        \
    "allow " call " in the container's seccomp profile or the unit's SystemCallFilter=, or run "   \
    "profd outside it"

/* Returns the attempt's errno, or 0. It runs in a child, since a seccomp filter may kill for it. */
static int try_in_child(int (*attempt)(void))
{
    pid_t child = fork();
    if (child == 0)
        _exit(attempt());
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void forgo_core_dump(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

static int attempt_ptrace(void)
{
    int life[2];
    pid_t subject = pipe(life) < 0 ? -1 : fork();
    if (subject < 0)
        return errno;
    if (subject == 0) {
        close(life[1]);
        _exit((int)read(life[0], &(char){0}, 1));
    }
    forgo_core_dump();
    int failure = ptrace(PTRACE_SEIZE, subject, NULL, NULL) < 0 ? errno : 0;
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    return failure;
}

static int attempt_perf(void)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .disabled = 1};
    forgo_core_dump();
    return syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0 ? errno : 0;
}

static int attempt_bpf(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr program;
    memset(&program, 0, sizeof program);
    program.prog_type = BPF_PROG_TYPE_PERF_EVENT;
    program.insn_cnt = LENGTH(return_zero);
    program.insns = (uintptr_t)return_zero;
    program.license = (uintptr_t) "";
    forgo_core_dump();
    return syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program) < 0 ? errno : 0;
}

static bool may_monitor(int capability)
{
    return access_has_capability(capability) || access_has_capability(CAP_SYS_ADMIN);
}

static void check_ptrace(struct checkup *checkup, const struct procfs_status *self, int yama_scope)
{
    bool capable = access_has_capability(CAP_SYS_PTRACE);
    int failure = try_in_child(attempt_ptrace);
    const char *remedy = "a security module or a tracer of profd's own forbids it; see `dmesg`";
    if (yama_scope >= (capable ? 3 : 2))
        remedy = "see Yama, below";
    else if (self->seccomp)
        remedy = LOOSEN_FILTER("ptrace");
    if (failure)
        checkup_report(checkup, "ptrace", FINDING_FAILED, remedy,
                       "profd cannot trace even its own child: %s", strerror(failure));
    else if (capable)
        checkup_report(checkup, "ptrace", FINDING_OK, NULL,
                       "profd has CAP_SYS_PTRACE, and can attach to any user's processes");
    else
        checkup_report(checkup, "ptrace", FINDING_LIMITED,
                       geteuid() ? "for others, run profd as root (sudo)"
                                 : "for others, grant CAP_SYS_PTRACE (for a container: --cap-add "
                                   "SYS_PTRACE)",
                       "profd can attach only to processes of user %u", geteuid());
}

static void check_yama(struct checkup *checkup, int scope)
{
    const char *lower = "run profd as root (sudo), or `sudo sysctl kernel.yama.ptrace_scope=0`";
    if (scope < 0)
        checkup_report(checkup, "Yama", FINDING_OK, NULL, "this kernel has no Yama");
    else if (scope >= 3)
        checkup_report(checkup, "Yama", FINDING_FAILED, "lower it in /etc/sysctl.d and reboot",
                       "kernel.yama.ptrace_scope is 3: nobody may trace");
    else if (scope == 0 || access_has_capability(CAP_SYS_PTRACE))
        checkup_report(checkup, "Yama", FINDING_OK, NULL,
                       "kernel.yama.ptrace_scope is %d, which does not restrict profd", scope);
    else if (scope == 1)
        checkup_report(checkup, "Yama", FINDING_LIMITED, lower,
                       "kernel.yama.ptrace_scope is 1: `profd run` works, `profd attach` does not");
    else
        checkup_report(checkup, "Yama", FINDING_FAILED, lower,
                       "kernel.yama.ptrace_scope is 2: tracing takes CAP_SYS_PTRACE");
}

static void check_seccomp(struct checkup *checkup, const struct procfs_status *self)
{
    struct seccomp_verdict verdict = seccomp_try(CALLS_OF_AGENT, self, getpid());
    if (!self->seccomp)
        checkup_report(checkup, "seccomp", FINDING_OK, NULL, "profd runs under no filter");
    else if (seccomp_allows(verdict))
        checkup_report(checkup, "seccomp", FINDING_OK, NULL,
                       "profd runs under a filter, which allows the agent's system calls");
    else
        checkup_report(
            checkup, "seccomp", FINDING_LIMITED, LOOSEN_FILTER("that call"),
            "profd runs under a filter that forbids %s, so processes that share it are refused",
            seccomp_forbidden_call(verdict) ?: "fork");
}

static void check_perf(struct checkup *checkup, const struct procfs_status *self)
{
    int paranoid;
    if (kernel_perf_paranoid(&paranoid) < 0) {
        checkup_report(checkup, "perf", FINDING_LIMITED, "use a kernel with CONFIG_PERF_EVENTS",
                       "this kernel has no perf events; the signal engine needs none");
        return;
    }
    int failure = try_in_child(attempt_perf);
    if (paranoid > 0 && !may_monitor(CAP_PERFMON))
        checkup_report(checkup, "perf", FINDING_LIMITED,
                       paranoid > 2 ? "run profd as root (sudo)"
                                    : "run profd as root (sudo), or grant CAP_PERFMON",
                       "kernel.perf_event_paranoid is %d, which denies per-CPU events; the signal "
                       "engine needs none",
                       paranoid);
    else if (failure == EACCES && paranoid > 2)
        checkup_report(checkup, "perf", FINDING_LIMITED,
                       "run profd as root (sudo), or `sudo sysctl kernel.perf_event_paranoid=2`",
                       "kernel.perf_event_paranoid is %d, at which this kernel asks for "
                       "CAP_SYS_ADMIN; the signal engine needs no perf events",
                       paranoid);
    else if (failure)
        checkup_report(
            checkup, "perf", FINDING_LIMITED,
            self->seccomp ? LOOSEN_FILTER("perf_event_open") : "run profd as root on the host",
            "perf_event_open fails (%s); the signal engine does not need it", strerror(failure));
    else
        checkup_report(checkup, "perf", FINDING_OK, NULL, "perf events are permitted");
}

static void check_bpf(struct checkup *checkup, const struct procfs_status *self)
{
    int failure = try_in_child(attempt_bpf);
    const char *remedy = "run profd as root on the host, on a kernel with CONFIG_BPF_EVENTS";
    if (!may_monitor(CAP_BPF) || !may_monitor(CAP_PERFMON))
        remedy = "run profd as root (sudo), or grant CAP_BPF and CAP_PERFMON";
    else if (self->seccomp)
        remedy = LOOSEN_FILTER("bpf");
    if (kernel_hangs_in_bpf(kernel_release()))
        checkup_report(checkup, "BPF", FINDING_LIMITED, KERNEL_BPF_HANG_REMEDY,
                       KERNEL_BPF_HANG ", so profd loads none");
    else if (failure)
        checkup_report(checkup, "BPF", FINDING_LIMITED, remedy,
                       "no program can be loaded (%s); the signal engine needs none",
                       strerror(failure));
    else if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        checkup_report(checkup, "BPF", FINDING_LIMITED, "use a kernel with CONFIG_DEBUG_INFO_BTF",
                       "programs can be loaded, but there is no /sys/kernel/btf/vmlinux");
    else
        checkup_report(checkup, "BPF", FINDING_OK, NULL, "programs can be loaded");
}

static void check_tick(struct checkup *checkup)
{
    unsigned hz = kernel_tick_hz();
    bool enough = hz >= SAMPLING_DEFAULT_HZ;
    checkup_report(checkup, "tick", enough ? FINDING_OK : FINDING_LIMITED,
                   enough ? NULL : "sample for longer, or use a kernel with a higher CONFIG_HZ",
                   "%u Hz, the most stacks that a CPU timer takes in a second", hz);
}

static void check_timers(struct checkup *checkup)
{
    if (kernel_timers_use_task_work())
        checkup_report(checkup, "timers", FINDING_OK, NULL,
                       KERNEL_TASK_WORK " is set, so a sample interrupts no system call");
    else
        checkup_report(checkup, "timers", FINDING_LIMITED,
                       "use Linux 5.16 or later, or the BPF engine, which `auto` then prefers",
                       KERNEL_TASK_WORK
                       " is not set, so a sample may make a system call fail with EINTR");
}

void checkup_machine(struct checkup *checkup)
{
    struct procfs_status self;
    AUTO_CLOSE int dir = procfs_open(getpid());
    if (dir < 0 || procfs_status(dir, &self) < 0) {
        checkup_report(checkup, "procfs", FINDING_FAILED, "`mount -t proc proc /proc`",
                       "/proc is missing, or is that of another PID namespace");
        return;
    }
    int yama_scope = access_yama_scope();
    check_ptrace(checkup, &self, yama_scope);
    check_yama(checkup, yama_scope);
    check_seccomp(checkup, &self);
    check_perf(checkup, &self);
    check_bpf(checkup, &self);
    check_tick(checkup);
    check_timers(checkup);
}
