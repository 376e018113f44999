/* Begins and ends a session: the shared memory and the handler. */
#include <sys/mman.h>

#include "daemon/agent/state.h"

static bool begin_change(void)
{
    return !atomic_exchange(&agent_state.changing, true);
}

static int end_change(int result)
{
    agent_state.changing = false;
    return result;
}

/* -EAGAIN leaves only the mappings, because another thread is still in the handler. */
static int tear_down(void)
{
    agent_state.session = 0;
    uint32_t count = agent_state.slot_count;
    bool used = false;
    for (uint32_t i = 0; i < count; i++) {
        thread_delete_timer(&agent_state.slots[i]);
        used |= agent_state.slots[i].in_handler || agent_state.slots[i].calls;
    }
    signals_discard_ticks();
    signals_restore();
    if (used)
        return -EAGAIN;
    for (uint32_t i = 0; i < count; i++) {
        struct slot *slot = &agent_state.slots[i];
        if (slot->ring)
            SYSCALL(munmap, slot->ring, RING_MAPPING_BYTES);
        slot->ring = NULL;
        slot->tid = 0;
        slot->opened_mask = false;
    }
    if (agent_state.control)
        SYSCALL(munmap, agent_state.control, agent_state.view_bytes);
    agent_state.control = NULL;
    return 0;
}

static int evict_orphan(void)
{
    return agent_state.session && !session_is_orphan() ? -EBUSY : tear_down();
}

int session_evict(void)
{
    return begin_change() ? end_change(evict_orphan()) : -EAGAIN;
}

int session_retire(uint64_t session)
{
    if (!begin_change())
        return -EAGAIN;
    return end_change(agent_state.session && agent_state.session != session ? 0 : tear_down());
}

/* Only a thread can block the signal for itself again, so each whose mask was opened keeps its
 * timer for one more tick, and the last of them ends the session. */
void session_wind_down(struct slot *slot, ucontext_t *context)
{
    if (!begin_change())
        return;
    if (agent_state.session && session_is_orphan()) {
        if (slot->opened_mask)
            context->uc_sigmask.__val[0] |= mask_of(agent_lasting.notice.signal);
        slot->opened_mask = false;
        long pid = SYSCALL(getpid);
        bool waiting = false;
        for (uint32_t i = 0; i < agent_state.slot_count; i++) {
            struct slot *other = &agent_state.slots[i];
            if (other->opened_mask && other->timer && SYSCALL(tgkill, pid, other->tid, 0) == 0)
                waiting = true;
            else
                thread_delete_timer(other);
        }
        if (waiting)
            signals_discard_ticks();
        else
            tear_down();
        heap_evict();
    }
    end_change(0);
}

static int set_up(const struct agent_call *call, struct agent_reply *reply)
{
    int result = evict_orphan();
    if (result == 0 && call->setup.evict)
        result = ((int (*)(void))call->setup.evict)();
    if (result < 0)
        return result;
    long view = memfd_map(call, reply);
    if (view < 0)
        return (int)view;
    reply->address = view;
    agent_state.control = (const struct agent_control *)view;
    agent_state.view_bytes = call->setup.view_bytes;
    agent_state.cached_sequence = 0;
    agent_state.clock_gettime = (int (*)(int, struct timespec *))call->setup.clock_gettime;
    result = signals_install(call->setup.signal, call->setup.may_chain);
    if (result < 0)
        tear_down();
    else
        agent_state.session = call->session;
    return result;
}

int session_setup(const struct agent_call *call, struct agent_reply *reply)
{
    int result = memory_wipe_on_fork();
    if (result < 0)
        return result;
    return begin_change() ? end_change(set_up(call, reply)) : -EAGAIN;
}
