#include "daemon/target/stop.h"

#include <fcntl.h>
#include <sys/ptrace.h>

#include "common/base/cleanup.h"
#include "daemon/target/restart_x86_64.h"
#include "daemon/target/transfer.h"

void stop_prepare(pid_t tid, struct stop_history *history)
{
    (void)tid, (void)history;
}

bool stop_read(pid_t tid, struct stop_history *history, bool at_call, long signal,
               struct thread_stop *stop)
{
    (void)history, (void)at_call, (void)signal;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &stop->registers) < 0)
        return false;
    if (restart_cure_eintr(&stop->registers))
        ptrace(PTRACE_SETREGS, tid, NULL, &stop->registers);
    return stop_read_settings(tid, stop);
}

void stop_release(pid_t tid, const struct stop_history *history)
{
    (void)tid, (void)history; /* the kernel decides whether a handler ends the call */
}

bool stop_write(pid_t tid, const stopped_registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, registers) == 0;
}

/* Only the same call is made again, from the same place, so any seccomp filter lets it pass. */
bool stop_begin_mending(pid_t tid, struct stop_history *history, struct stop_mending *mending)
{
    (void)history;
    *mending = (struct stop_mending){0};
    struct user_regs_struct *saved = &mending->registers;
    if (ptrace(PTRACE_GETREGS, tid, NULL, saved) < 0 || !restart_in_syscall(saved) ||
        (long)saved->rax <= 0)
        return false;
    AUTO_CLOSE int dir = procfs_open(tid), memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    uint64_t call[5] = {saved->orig_rax, saved->rdi, saved->rsi, saved->rdx, saved->r10};
    if (!restart_is_native(saved, memory) ||
        !transfer_rest(dir, memory, call, saved->rax, NULL, 0, 0) || call[0] != saved->orig_rax)
        return false;
    struct user_regs_struct rest = *saved;
    rest.rip -= SYSCALL_BYTES;
    rest.rax = call[0];
    rest.orig_rax = -1;
    rest.rdi = call[1];
    rest.rsi = call[2];
    rest.rdx = call[3];
    rest.r10 = call[4];
    return ptrace(PTRACE_SETREGS, tid, NULL, &rest) == 0 &&
           ptrace(PTRACE_SYSCALL, tid, NULL, NULL) == 0;
}

bool stop_continue_mending(pid_t tid, struct stop_mending *mending, bool at_call)
{
    if (at_call && !mending->entered) {
        mending->entered = true;
        return ptrace(PTRACE_SYSCALL, tid, NULL, NULL) == 0;
    }
    struct user_regs_struct now;
    if (at_call && ptrace(PTRACE_GETREGS, tid, NULL, &now) == 0 && (long)now.rax > 0)
        mending->registers.rax += now.rax;
    ptrace(PTRACE_SETREGS, tid, NULL, &mending->registers);
    return false;
}
