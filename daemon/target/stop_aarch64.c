/* The kernel of this architecture hides more from a tracer. Before a stop it forgets that the
 * thread was in a system call, and sets pc back to a call that is to be restarted, without saying
 * how. And a call's result takes the place of its first argument. */
#include "daemon/target/stop.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#include "common/base/cleanup.h"
#include "daemon/target/transfer.h"
#include "daemon/target/vectors_aarch64.h"

#define SYSCALL_INSTRUCTION 0xd4000001

/* Register sets that older headers lack. */
enum {
    SET_SHADOW_STACK = 0x410
};

static bool get_set(pid_t tid, int set, void *bytes, size_t count)
{
    struct iovec vector = {bytes, count};
    return ptrace(PTRACE_GETREGSET, tid, set, &vector) == 0 && vector.iov_len == count;
}

static bool put_set(pid_t tid, int set, const void *bytes, size_t count)
{
    return ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){(void *)bytes, count}) == 0;
}

static bool put_registers(pid_t tid, const struct user_regs_struct *registers)
{
    return put_set(tid, NT_PRSTATUS, registers, sizeof *registers);
}

static bool is_call_at(int memory, uint64_t address)
{
    uint32_t instruction;
    return pread(memory, &instruction, sizeof instruction, (off_t)address) == sizeof instruction &&
           instruction == SYSCALL_INSTRUCTION;
}

/* The kernel still has it, and procfs shows it of a thread that seems to be in a call. */
static uint64_t read_last_argument(pid_t tid, int dir)
{
    struct procfs_syscall call = {.arguments = {UINT64_MAX}};
    if (put_set(tid, NT_ARM_SYSTEM_CALL, &(int){SYS_getpid}, sizeof(int)))
        procfs_syscall(dir, &call);
    put_set(tid, NT_ARM_SYSTEM_CALL, &(int){-1}, sizeof(int));
    return call.arguments[0];
}

/* Whether the frame of a signal handler that returns to these registers lies below sp. */
static bool has_signal_frame(int memory, const struct user_regs_struct *registers)
{
    uint64_t saved[LENGTH(registers->regs) + 2];
    uint64_t context = ((registers->sp - 16) & -16) - sizeof(ucontext_t);
    return pread(memory, saved, sizeof saved,
                 (off_t)(context + offsetof(ucontext_t, uc_mcontext.regs))) == sizeof saved &&
           memcmp(saved, registers, sizeof saved) == 0;
}

/* A thread that is back from a handler is also just after a call, but its result is final, and its
 * latest call was sigreturn. No handler starts once a thread is seized, so one that has returned
 * since had its signal blocked then. */
static bool has_left_call(int memory, const struct stop_history *history,
                          const struct thread_stop *stop)
{
    const stopped_registers *now = &stop->registers;
    const struct procfs_syscall *before = &history->call;
    if (!before->running && before->number == (long)now->user.regs[8] &&
        before->arguments[0] == now->last_argument &&
        memcmp(before->arguments + 1, now->user.regs + 1, 5 * sizeof *before->arguments) == 0)
        return true;
    return !(history->mask & ~stop->mask) && !has_signal_frame(memory, &now->user);
}

static bool descriptor_is(int dir, uint64_t fd, const char *kind)
{
    char name[32], target[32] = "";
    snprintf(name, sizeof name, "fd/%d", (int)fd);
    return readlinkat(dir, name, target, sizeof target - 1) > 0 && strstr(target, kind);
}

/* The calls that fail with EINTR after any stop. */
static bool fails_at_stops(int dir, const stopped_registers *registers)
{
    switch (registers->user.regs[8]) {
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return descriptor_is(dir, registers->last_argument, "[eventpoll]");
    case SYS_io_uring_enter:
    case SYS_io_getevents:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
        return true;
    case SYS_close: /* it has freed its descriptor by then */
        return false;
    default: /* any call on a socket that has a timeout */
        return descriptor_is(dir, registers->last_argument, "socket:");
    }
}

/* Whether the kernel would go on through restart_syscall, to keep to the call's deadline. */
static bool has_deadline(const struct user_regs_struct *registers)
{
    uint64_t number = registers->regs[8], operation = registers->regs[1] & FUTEX_CMD_MASK;
    return number == SYS_nanosleep ||
           (number == SYS_clock_nanosleep && !(registers->regs[1] & TIMER_ABSTIME)) ||
           (number == SYS_futex && operation == FUTEX_WAIT && registers->regs[3]);
}

static bool would_run_handler(int dir, long signal)
{
    struct procfs_status status;
    return procfs_status(dir, &status) == 0 &&
           status.caught & (signal ? signal_bit((int)signal) : status.pending & ~status.blocked);
}

static int find_obstacle(pid_t tid)
{
    uint64_t shadow_stack[3] = {0}; /* its first word says whether it is on */
    get_set(tid, SET_SHADOW_STACK, shadow_stack, sizeof shadow_stack);
    return shadow_stack[0] & 1 ? -ENOTRECOVERABLE : vectors_can_be_saved(tid) ? 0 : -EAGAIN;
}

void stop_prepare(pid_t tid, struct stop_history *history)
{
    AUTO_CLOSE int dir = procfs_open(tid);
    struct procfs_status status = {0};
    if (procfs_syscall(dir, &history->call) < 0)
        history->call.running = true;
    if (history->call.running && procfs_status(dir, &status) == 0)
        history->mask = status.blocked & status.caught;
}

/* Sets the thread back to its call. The mask that the call put in place goes, as it does when the
 * kernel restarts one, so that a signal which only the call lets in waits for it. */
static void cure_eintr(pid_t tid, struct stop_history *history, struct thread_stop *stop)
{
    stopped_registers *registers = &stop->registers;
    registers->user.pc -= SYSCALL_BYTES;
    registers->user.regs[0] = registers->last_argument;
    registers->state = CURED_CALL;
    history->cured = put_registers(tid, &registers->user);
    ptrace(PTRACE_SETSIGMASK, tid, sizeof stop->mask, &stop->mask);
}

/* Returns whether the thread is on its way to another stop. A tick would end the call, so one that
 * comes is blocked for the moment, at which the kernel queues it again. */
static bool continue_reentry(pid_t tid, struct stop_history *history, bool at_call, long signal)
{
    uint64_t mask;
    bool may_be_tick = signal == SIGPROF || signal == SIGURG;
    if ((history->held_back || may_be_tick) &&
        ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0) {
        history->held_back |= may_be_tick ? signal_bit((int)signal) : 0;
        mask = may_be_tick ? mask | history->held_back : mask & ~history->held_back;
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
    }
    history->reentering = may_be_tick;
    if (may_be_tick) {
        ptrace(PTRACE_SYSCALL, tid, NULL, signal);
    } else if (at_call) {
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
        ptrace(PTRACE_CONT, tid, NULL, NULL);
    }
    return may_be_tick || at_call;
}

bool stop_read(pid_t tid, struct stop_history *history, bool at_call, long signal,
               struct thread_stop *stop)
{
    if (history->reentering && continue_reentry(tid, history, at_call, signal))
        return false;
    stopped_registers *registers = &stop->registers;
    *registers = (stopped_registers){.obstacle = -ENOEXEC};
    if (!stop_read_settings(tid, stop))
        return false;
    if (!get_set(tid, NT_PRSTATUS, &registers->user, sizeof registers->user))
        return true; /* a 32-bit thread has fewer */
    get_set(tid, NT_ARM_TLS, &registers->thread_pointer, sizeof registers->thread_pointer);
    registers->obstacle = find_obstacle(tid);
    AUTO_CLOSE int dir = procfs_open(tid), memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    if (is_call_at(memory, registers->user.pc)) {
        /* Only the kernel knows whether it has a deadline to go on with. So the thread goes back
         * into its call and is stopped again, and then the call's number shows it. */
        if (has_deadline(&registers->user) && !signal && !history->reentered) {
            history->reentered = history->reentering = true;
            ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
            return false;
        }
        registers->last_argument = read_last_argument(tid, dir);
        registers->state = BEFORE_CALL;
    } else if (is_call_at(memory, registers->user.pc - SYSCALL_BYTES)) {
        registers->last_argument = read_last_argument(tid, dir);
        registers->state = has_left_call(memory, history, stop) ? AFTER_CALL : OUTSIDE_CALL;
    }
    if (registers->state == AFTER_CALL && (long)registers->user.regs[0] == -EINTR &&
        fails_at_stops(dir, registers) && !(signal && would_run_handler(dir, signal)))
        cure_eintr(tid, history, stop);
    return true;
}

/* The kernel would not let a handler end a call that the holder has set back. */
void stop_release(pid_t tid, const struct stop_history *history)
{
    struct user_regs_struct registers;
    AUTO_CLOSE int dir = history->cured ? procfs_open(tid) : -1;
    if (dir < 0 || !would_run_handler(dir, 0) ||
        !get_set(tid, NT_PRSTATUS, &registers, sizeof registers))
        return;
    registers.pc += SYSCALL_BYTES;
    registers.regs[0] = -EINTR;
    put_registers(tid, &registers);
}

bool stop_write(pid_t tid, const stopped_registers *registers)
{
    return vectors_save(tid, registers->vector_records, registers->state == OUTSIDE_CALL) &&
           put_registers(tid, &registers->user);
}

/* Only the same call is made again, from the same place, so any seccomp filter lets it pass. */
bool stop_begin_mending(pid_t tid, struct stop_history *history, struct stop_mending *mending)
{
    struct thread_stop stop;
    history->reentered = true;
    if (!stop_read(tid, history, false, 0, &stop) || stop.registers.state != AFTER_CALL)
        return false;
    *mending = (struct stop_mending){stop.registers};
    struct user_regs_struct rest = stop.registers.user;
    AUTO_CLOSE int dir = procfs_open(tid), memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    uint64_t call[5] = {rest.regs[8], stop.registers.last_argument, rest.regs[1], rest.regs[2],
                        rest.regs[3]};
    if ((long)rest.regs[0] <= 0 || !transfer_rest(dir, memory, call, rest.regs[0], NULL, 0, 0) ||
        call[0] != rest.regs[8])
        return false;
    rest.pc -= SYSCALL_BYTES;
    memcpy(rest.regs, call + 1, 4 * sizeof *call);
    return put_registers(tid, &rest) && ptrace(PTRACE_SYSCALL, tid, NULL, NULL) == 0;
}

bool stop_continue_mending(pid_t tid, struct stop_mending *mending, bool at_call)
{
    if (at_call && !mending->entered) {
        mending->entered = true;
        return ptrace(PTRACE_SYSCALL, tid, NULL, NULL) == 0;
    }
    struct user_regs_struct now;
    if (at_call && get_set(tid, NT_PRSTATUS, &now, sizeof now) && (long)now.regs[0] > 0)
        mending->registers.user.regs[0] += now.regs[0];
    put_registers(tid, &mending->registers.user);
    return false;
}
