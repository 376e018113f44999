/* The signal handler. */
#include "daemon/agent/state.h"

#include ARCH_HEADER(daemon/agent/context)

/* The program has disabled the alternate stack, or returned from a handler that was under way on a
 * stack that could not be searched. The return from this one puts it back. */
static void keep_altstack(const struct slot *slot, ucontext_t *context)
{
    if (slot->altstack && !context->uc_stack.ss_size)
        context->uc_stack = (stack_t){.ss_sp = slot->altstack, .ss_size = ALTSTACK_BYTES};
}

/* Its ticks end its waits. The daemon hears of that only later, and one EINTR is enough. */
static __attribute__((cold, noinline)) void give_up_thread(struct slot *slot)
{
    slot->ring->eintr_count++;
    if (!agent_lasting.notice.no_syscalls)
        thread_delete_timer(slot);
}

__attribute__((hot)) void handler_entry(int signal, siginfo_t *info, void *context)
{
    /* Nothing here is in a cache, and the code's misses cost most. Started together, they overlap.
     * A prefetch that aims only at an outer cache was measured to do little. */
    for (const char *line = agent_start; line < agent_hot_end; line += CACHE_LINE_BYTES)
        __builtin_prefetch(line);
    struct slot *slot = slot_of(info);
    if (!slot) {
        signals_pass_on(signal, info, context);
        return;
    }
    row_cache_prefetch_leaf(&agent_state.rows, context_frame(context).pc);
    __builtin_prefetch(slot->ring, 1);
    __builtin_prefetch(agent_state.control);
    __builtin_prefetch(agent_state.clock_gettime);
    /* Whoever ends the session first says so, and then looks at this. */
    slot->in_handler = true;
    bool current = agent_state.session && slot->timer == info->si_timerid + 1;
    bool orphan = current && session_is_orphan();
    if (current) {
        if (__builtin_return_address(0) != agent_restorer)
            atomic_store_explicit(&agent_lasting.notice.chained_to, true, memory_order_relaxed);
        uint32_t periods = 1 + (uint32_t)info->si_overrun;
        if (!orphan && !agent_state.control->paused)
            sample_take(slot, periods, context);
        if (late_tick_check(slot->ring, signal, periods, context))
            give_up_thread(slot);
        keep_altstack(slot, context);
    }
    atomic_store_explicit(&slot->in_handler, false, memory_order_release);
    if (orphan && !agent_lasting.notice.no_syscalls)
        session_wind_down(slot, context);
}
