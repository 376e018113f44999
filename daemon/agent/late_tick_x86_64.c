/* A tick that comes while its thread has the signal blocked is handled when the thread unblocks it:
 * in sigprocmask, or in a wait that takes a mask, such as ppoll, which it then ends with EINTR. */
#include <sys/ucontext.h>

#include "daemon/agent/state.h"

enum {
    SYSCALL_BYTES = 2,
    MOVE_TO_EAX = 0xb8,
    LOOKBACK_BYTES = 24
};

/* The kernel does not keep the call's number, but the C library loads it just before. */
static bool restart_wait(greg_t *registers)
{
    const uint8_t *pc = (const uint8_t *)registers[REG_RIP];
    for (size_t back = SYSCALL_BYTES + 5;
         back <= LOOKBACK_BYTES && back <= (uintptr_t)pc % PAGE_MIN_BYTES; back++) {
        uint32_t number;
        __builtin_memcpy(&number, pc - back + 1, sizeof number);
        if (*(pc - back) == MOVE_TO_EAX &&
            (number == SYS_ppoll || number == SYS_pselect6 || number == SYS_epoll_pwait ||
             number == SYS_epoll_pwait2 || number == SYS_rt_sigsuspend)) {
            registers[REG_RAX] = number;
            registers[REG_RIP] -= SYSCALL_BYTES;
            return true;
        }
    }
    return false;
}

static __attribute__((noinline)) bool check_after_call(struct ring *ring, int signal,
                                                       uint32_t periods, ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    /* The mask to return to has this very signal blocked only after such a wait. */
    bool ended_wait =
        registers[REG_RAX] == -EINTR && context->uc_sigmask.__val[0] & mask_of(signal);
    bool set_mask = !registers[REG_RAX] && registers[REG_R10] == 8 &&
                    (registers[REG_RDI] == SIG_UNBLOCK || registers[REG_RDI] == SIG_SETMASK);
    if (ended_wait || set_mask)
        ring->late_periods += periods;
    return ended_wait && !restart_wait(registers);
}

__attribute__((hot)) bool late_tick_check(struct ring *ring, int signal, uint32_t periods,
                                          ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    return registers[REG_RCX] == registers[REG_RIP] && /* as it is after a system call */
           check_after_call(ring, signal, periods, context);
}
