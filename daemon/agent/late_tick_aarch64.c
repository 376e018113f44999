/* A tick that comes while its thread has the signal blocked is handled when the thread unblocks it:
 * in sigprocmask, or in a wait that takes a mask, such as ppoll, which it then ends with EINTR.
 * That wait cannot be made again, since its result has taken the place of its first argument. */
#include <sys/ucontext.h>

#include "daemon/agent/state.h"

#define SYSCALL_INSTRUCTION 0xd4000001

__attribute__((hot)) bool late_tick_check(struct ring *ring, int signal, uint32_t periods,
                                          ucontext_t *context)
{
    const mcontext_t *saved = &context->uc_mcontext;
    /* The mask to return to has this very signal blocked only after such a wait. */
    bool ended_wait =
        (long)saved->regs[0] == -EINTR && context->uc_sigmask.__val[0] & mask_of(signal);
    bool set_mask = saved->regs[8] == SYS_rt_sigprocmask && !saved->regs[0] &&
                    saved->regs[3] == 8 && saved->pc % PAGE_MIN_BYTES &&
                    ((const uint32_t *)saved->pc)[-1] == SYSCALL_INSTRUCTION;
    if (ended_wait || set_mask)
        ring->late_periods += periods;
    return ended_wait;
}
