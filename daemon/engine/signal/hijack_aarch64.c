#include "daemon/engine/signal/hijack.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "daemon/engine/signal/stub_aarch64.h"
#include "daemon/target/transfer.h"

enum {
    BRANCH_TYPE =
        3 << 10, /* in the processor's state: the next instruction must be a landing pad */
    NO_SUCH_STACK_FLAGS = 0x7f, /* sigreturn then leaves the alternate stack as it is */
    RESTART_TAIL_BYTES = 20,
};

extern const char stub_code[], stub_code_end[], stub_restart[], stub_restart_end[];

/* The kernel's struct rt_sigframe, with the stub's own words where that has a siginfo_t. */
struct stub_frame {
    uint64_t all_signals, busy_flag, interrupted_x0, interrupted_pc;
    uint64_t rest[5]; /* a call that the stub makes, or goes back to, with signals let in; or 0 */
    uint64_t unused[7];
    uint64_t flags, link;
    stack_t altstack;
    uint64_t mask, rest_of_mask[16], fault_address;
    struct user_regs_struct registers;
    _Alignas(16) char vector_records[PLAIN_VECTOR_RECORDS_BYTES];
    /* No SVE state outlasts a system call, so that and the rest of a transfer share this. */
    char more[VECTOR_RECORDS_BYTES - PLAIN_VECTOR_RECORDS_BYTES];
    struct agent_call call;
};

_Static_assert(offsetof(struct stub_frame, busy_flag) == STUB_BUSY_FLAG &&
                   offsetof(struct stub_frame, interrupted_x0) == STUB_INTERRUPTED &&
                   offsetof(struct stub_frame, rest) == STUB_REST &&
                   offsetof(struct stub_frame, mask) == STUB_MASK &&
                   offsetof(struct stub_frame, registers) == STUB_REGISTERS,
               "the stub counts these bytes");
_Static_assert(STUB_MASK == sizeof(siginfo_t) + offsetof(ucontext_t, uc_sigmask) &&
                   STUB_REGISTERS == sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) &&
                   offsetof(struct stub_frame, vector_records) ==
                       sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.__reserved),
               "so does the kernel");
_Static_assert(sizeof(struct stub_frame) <= AGENT_STUB_FRAME_BYTES,
               "the frame has outgrown its place");

size_t hijack_stub_bytes(void)
{
    return stub_code_end - stub_code;
}

bool hijack_is_stub(const char *bytes, pid_t *tid, uint64_t *written_ns)
{
    /* All are alike, so one is never in another's way. */
    *tid = 0;
    *written_ns = 0;
    return memcmp(bytes, stub_code, hijack_stub_bytes()) == 0;
}

/* Whether it is on the last instructions of an earlier stub, which must not lose its deadline. */
static bool is_about_to_restart(const struct stopped_thread *thread)
{
    char code[RESTART_TAIL_BYTES];
    for (const char *tail = stub_restart; tail < stub_restart_end; tail += SYSCALL_BYTES)
        if (process_peek(thread->process, hijack_pc(thread) - (tail - stub_restart), code,
                         sizeof code) &&
            memcmp(code, stub_restart, sizeof code) == 0)
            return true;
    return false;
}

int hijack_inspect(const struct stopped_thread *thread)
{
    if (thread->stop->dispatches)
        return -EPROTONOSUPPORT;
    const stopped_registers *registers = &thread->stop->registers;
    uint64_t number = registers->user.regs[8];
    if ((number == SYS_rt_sigprocmask || number == SYS_restart_syscall) &&
        is_about_to_restart(thread))
        return -EAGAIN;
    return registers->obstacle;
}

uint64_t hijack_pc(const struct stopped_thread *thread)
{
    return thread->stop->registers.user.pc;
}

uint64_t hijack_sp(const struct stopped_thread *thread)
{
    return thread->stop->registers.user.sp;
}

uint64_t hijack_thread_pointer(const struct stopped_thread *thread)
{
    return thread->stop->registers.thread_pointer;
}

/* The kernel does not show how it meant to restart a call, nor whether the thread had begun it. So
 * only calls that wait are ever ended by a handler, each as signal(7) says. */
static enum agent_interruption interruption_of(const struct stopped_thread *thread)
{
    const stopped_registers *registers = &thread->stop->registers;
    const unsigned long long *x = registers->user.regs;
    if (x[0] != registers->last_argument)
        return INTERRUPT_NEVER;
    if (registers->state == CURED_CALL)
        return INTERRUPT_ALWAYS;
    switch (x[8]) {
    case SYS_futex:
        if ((x[1] & FUTEX_CMD_MASK) != FUTEX_WAIT && (x[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
            return INTERRUPT_NEVER;
        return x[3] ? INTERRUPT_ALWAYS : INTERRUPT_UNLESS_SA_RESTART;
    case SYS_restart_syscall:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_rt_sigsuspend:
    case SYS_msgrcv:
    case SYS_msgsnd:
    case SYS_io_pgetevents:
        return INTERRUPT_ALWAYS;
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_ioctl:
    case SYS_openat:
    case SYS_fcntl:
    case SYS_flock:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_tee:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
        return INTERRUPT_UNLESS_SA_RESTART;
    default:
        return INTERRUPT_NEVER;
    }
}

/* Does for the stub what the kernel would have done on the way back to user mode. */
static void plan_return(const struct stopped_thread *thread, struct stub_frame *frame,
                        uint64_t address)
{
    const stopped_registers *saved = &thread->stop->registers;
    const unsigned long long *x = saved->user.regs;
    if (saved->state == OUTSIDE_CALL) {
        frame->registers.pc = hijack_resume_pc(thread);
        if (frame->registers.pc != saved->user.pc)
            frame->registers.pstate &= ~(uint64_t)BRANCH_TYPE;
    } else if (saved->state != AFTER_CALL) {
        frame->call.interruption = interruption_of(thread);
        frame->interrupted_x0 = -EINTR;
        frame->interrupted_pc += SYSCALL_BYTES;
        frame->rest[0] = x[8] == SYS_restart_syscall ? x[8] : 0;
    } else {
        uint64_t call[5] = {x[8], saved->last_argument, x[1], x[2], x[3]};
        if ((long)x[0] > 0 &&
            transfer_rest(thread->process->view, thread->process->memory, call, x[0], frame->more,
                          address + offsetof(struct stub_frame, more), sizeof frame->more)) {
            memcpy(frame->rest, call, sizeof call);
            frame->call.interruption = INTERRUPT_ALWAYS;
        }
    }
}

static bool is_untouched(const struct process *process, uint64_t address)
{
    static const struct stub_frame zeros;
    char there[sizeof zeros];
    return process_peek(process, address, there, sizeof there) &&
           memcmp(there, (const char *)&zeros, sizeof there) == 0;
}

static uint64_t main_stack_start(struct process *process)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    struct maps_entry entry;
    if (process_read_maps(process, &text) == 0)
        for (char *cursor = text.items; maps_next(&cursor, &entry);)
            if (!strcmp(entry.path, "[stack]"))
                return entry.start;
    return 0;
}

/* Before there is an agent, the frame goes to the far end of the thread's stack, where that has
 * never been used. A coroutine has no room for it: then the main stack grows by a page. */
static uint64_t find_room(const struct stopped_thread *thread)
{
    struct process *process = thread->process;
    uint64_t sp = hijack_sp(thread), bytes = sizeof(struct stub_frame);
    struct stack_range own = process_stack(process, sp, hijack_thread_pointer(thread));
    uint64_t main_start =
        !own.high || own.high == process->main_stack.high ? main_stack_start(process) : 0;
    uint64_t far_end = own.high && main_start ? main_start : (own.low + 15) & -16;
    if (far_end && far_end + bytes + RED_ZONE_BYTES <= sp && is_untouched(process, far_end))
        return far_end;
    main_start = main_start ?: main_stack_start(process);
    return main_start && is_untouched(process, main_start - bytes) ? main_start - bytes : 0;
}

int hijack_send(const struct stopped_thread *thread, const struct errand *errand)
{
    const stopped_registers *saved = &thread->stop->registers;
    uint64_t address =
        errand->function ? errand->address - AGENT_STUB_FRAME_BYTES : find_room(thread);
    if (!address)
        return -ENOMEM;
    struct stub_frame frame = {
        UINT64_MAX,
        errand->busy_flag,
        saved->user.regs[0],
        saved->user.pc,
        .altstack.ss_flags = NO_SUCH_STACK_FLAGS,
        .mask = thread->stop->mask,
        .registers = saved->user,
        .call = errand->call,
    };
    frame.call.mask = thread->stop->mask;
    frame.call.sp = saved->user.sp;
    plan_return(thread, &frame, address);
    /* The kernel makes the instruction cache agree with what it writes to executable pages. */
    int result = hijack_write(thread, errand->stub, stub_code, hijack_stub_bytes());
    if (result == 0)
        result = hijack_write(thread, address, &frame, sizeof frame);
    if (result < 0)
        return result;

    stopped_registers registers = *saved;
    registers.vector_records = address + offsetof(struct stub_frame, vector_records);
    registers.user.pc = errand->stub;
    registers.user.sp = address;
    registers.user.pstate &= ~(uint64_t)BRANCH_TYPE;
    unsigned long long *x = registers.user.regs;
    x[8] = SYS_rt_sigprocmask;
    x[0] = SIG_SETMASK;
    x[1] = address + offsetof(struct stub_frame, all_signals);
    x[2] = 0;
    x[3] = sizeof frame.all_signals;
    x[19] = address;
    x[20] = errand->function;
    x[21] = errand->function ? address + offsetof(struct stub_frame, call) : errand->address;
    x[22] = errand->new_mask;
    x[23] = AGENT_BYTES;
    x[24] = AGENT_TEXT_BYTES;
    tracer_redirect(thread->tracer, thread->tid, &registers);
    return 0;
}
