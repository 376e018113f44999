/* The signal handler. */
#include "daemon/agent/state.h"

__attribute__((hot)) void handler_entry(int signal, siginfo_t *info, void *context)
{
    struct slot *slot = slot_of(info);
    if (!slot) {
        signals_pass_on(signal, info, context);
        return;
    }
    /* These misses overlap. */
    __builtin_prefetch(slot->ring, 1);
    __builtin_prefetch(agent_state.control);
    __builtin_prefetch(agent_state.clock_gettime);
    /* Whoever ends the session first says so, and then looks at this. */
    slot->in_handler = true;
    bool current = agent_state.session && slot->timer == info->si_timerid + 1;
    bool orphan = current && session_is_orphan();
    if (orphan)
        orphan = !agent_state.control->no_syscalls;
    else if (current && !agent_state.control->paused)
        sample_take(slot, 1 + (uint32_t)info->si_overrun, context);
    atomic_store_explicit(&slot->in_handler, false, memory_order_release);
    if (orphan)
        session_wind_down(slot, context);
}
