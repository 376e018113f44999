#include "daemon/engine/signal/hijack.h"

#include <signal.h>
#include <string.h>

#include "common/base/clock.h"
#include "daemon/target/restart_x86_64.h"
#include "daemon/target/transfer.h"

enum {
    /* Trap, direction and alignment check: compiled code needs them clear. */
    UNUSUAL_FLAGS = 0x100 | 0x400 | 0x40000,
};

extern const char stub_code[], stub_code_end[];

/* The stub reads this by position, up to `call`. */
struct stub_data {
    uint64_t all_signals, function, address, busy_flag, mask, new_mask;
    uint64_t flags, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rsp, pc;
    uint64_t interrupted_rax, interrupted_pc;
    uint64_t has_rest, rest[5];
    uint64_t unblocking_rsp;
    struct agent_call call;
    uint64_t written_ns;
    int64_t tid;
    char vectors[]; /* for the rest of a transfer */
};
_Static_assert(offsetof(struct stub_data, call) == 27 * 8, "the stub counts these words");

static size_t code_bytes(void)
{
    return stub_code_end - stub_code;
}

size_t hijack_stub_bytes(void)
{
    return code_bytes() + sizeof(struct stub_data);
}

bool hijack_is_stub(const char *bytes, pid_t *tid, uint64_t *written_ns)
{
    if (memcmp(bytes, stub_code, code_bytes()) != 0)
        return false;
    struct stub_data data;
    memcpy(&data, bytes + code_bytes(), sizeof data);
    *tid = (pid_t)data.tid;
    *written_ns = data.written_ns;
    return true;
}

int hijack_inspect(const struct stopped_thread *thread)
{
    if (thread->stop->dispatches)
        return -EPROTONOSUPPORT;
    return restart_is_native(&thread->stop->registers, thread->process->memory) ? 0 : -ENOEXEC;
}

uint64_t hijack_pc(const struct stopped_thread *thread)
{
    return thread->stop->registers.rip;
}

uint64_t hijack_sp(const struct stopped_thread *thread)
{
    return thread->stop->registers.rsp;
}

uint64_t hijack_thread_pointer(const struct stopped_thread *thread)
{
    return thread->stop->registers.fs_base;
}

/* Does for the stub what the kernel would have done on the way back to user mode. */
static void plan_return(const struct stopped_thread *thread, struct stub_data *data,
                        uint64_t vectors, size_t vector_bytes)
{
    const struct user_regs_struct *registers = &thread->stop->registers;
    long result = (long)registers->rax;
    if (!restart_in_syscall(registers)) {
        data->pc = hijack_resume_pc(thread);
        return;
    }
    if (result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
        result == -ERESTART_RESTARTBLOCK) {
        data->pc -= SYSCALL_BYTES;
        /* restart_syscall itself fails with EINTR after a handler. */
        data->rax = result == -ERESTART_RESTARTBLOCK ? SYS_restart_syscall : registers->orig_rax;
        data->interrupted_rax = -EINTR;
        if (result == -ERESTARTSYS || result == -ERESTARTNOHAND)
            data->call.interruption =
                result == -ERESTARTSYS ? INTERRUPT_UNLESS_SA_RESTART : INTERRUPT_ALWAYS;
        return;
    }
    uint64_t call[5] = {registers->orig_rax, registers->rdi, registers->rsi, registers->rdx,
                        registers->r10};
    if (result > 0 && transfer_rest(thread->process->view, thread->process->memory, call, result,
                                    data->vectors, vectors, vector_bytes)) {
        data->has_rest = true;
        memcpy(data->rest, call, sizeof call);
        data->call.interruption = INTERRUPT_ALWAYS;
    }
}

/* A signal that came meanwhile is handled as the stub unblocks it, before the registers are back.
 * Garbage collectors stop threads so, and take their registers and stacks for roots. So a copy of
 * the registers goes below the red zone, where a signal frame would, and sp below that. */
static uint64_t show_registers(const struct stopped_thread *thread, const struct stub_data *data)
{
    uint64_t values[] = {data->rax, data->rcx, data->rdx, data->rsi, data->rdi,
                         data->r8,  data->r9,  data->r10, data->r11};
    size_t bytes = sizeof values;
    uint64_t copy = (data->rsp - RED_ZONE_BYTES - bytes) & -16;
    uint64_t there[LENGTH(values)];
    if (!thread->has_handlers || !process_peek(thread->process, copy, there, bytes))
        return data->rsp;
    tracer_poke(thread->tracer, thread->tid, copy, values, bytes);
    return copy;
}

int hijack_send(const struct stopped_thread *thread, const struct errand *errand)
{
    const struct user_regs_struct *saved = &thread->stop->registers;
    _Alignas(struct stub_data) char stub[AGENT_STUB_BYTES] = {0};
    size_t bytes = errand->stub_bytes < sizeof stub ? errand->stub_bytes : sizeof stub;
    memcpy(stub, stub_code, code_bytes());
    struct stub_data *data = (void *)(stub + code_bytes());
    *data = (struct stub_data){
        UINT64_MAX,
        errand->function,
        errand->address,
        errand->busy_flag,
        thread->stop->mask,
        errand->new_mask,
        saved->eflags,
        saved->rax,
        saved->rcx,
        saved->rdx,
        saved->rsi,
        saved->rdi,
        saved->r8,
        saved->r9,
        saved->r10,
        saved->r11,
        saved->rsp,
        saved->rip,
        saved->rax,
        saved->rip,
        .call = errand->call,
        .written_ns = clock_now_ns(),
        .tid = thread->tid,
    };
    data->call.mask = thread->stop->mask;
    data->call.sp = saved->rsp;
    plan_return(thread, data, errand->stub + hijack_stub_bytes(), bytes - hijack_stub_bytes());
    data->unblocking_rsp = show_registers(thread, data);
    int result = hijack_write(thread, errand->stub, stub, bytes);
    if (result < 0)
        return result;

    struct user_regs_struct registers = *saved;
    registers.rip = errand->stub;
    registers.orig_rax = -1;
    registers.eflags &= ~(uint64_t)UNUSUAL_FLAGS;
    registers.rax = SYS_rt_sigprocmask;
    registers.rdi = SIG_SETMASK;
    registers.rsi = errand->stub + code_bytes() + offsetof(struct stub_data, all_signals);
    registers.rdx = 0;
    registers.r10 = sizeof data->all_signals;
    tracer_redirect(thread->tracer, thread->tid, &registers);
    return 0;
}
