/* Arms and releases the calling thread. */
#include <time.h>

#include "daemon/agent/state.h"

enum {
    NS_PER_SECOND = 1000000000
};

void thread_delete_timer(struct slot *slot)
{
    int32_t timer = atomic_exchange(&slot->timer, 0);
    if (timer)
        SYSCALL(timer_delete, timer - 1);
}

/* Finds or maps the thread's stack, and with that the place for its trail. */
static long take_altstack(struct slot *slot, const struct agent_call *call)
{
    long base = memory_take_altstack(slot->tid, call->locked_memory);
    slot->trail.marks = base < 0 ? NULL : (void *)(base + ALTSTACK_BYTES);
    return base;
}

/* The kernel's signal frame takes kilobytes, which a coroutine's stack may not have. */
static int ensure_altstack(struct slot *slot, const struct agent_call *call)
{
    stack_t now = {0};
    SYSCALL(sigaltstack, NULL, &now);
    bool enabled = !(now.ss_flags & SS_DISABLE);
    slot->trail = (struct trail){0};
    /* It looks like one from an earlier session, or a parent's. Only the list can vouch for that.
     */
    if (enabled && now.ss_size == ALTSTACK_BYTES)
        take_altstack(slot, call);
    if (enabled && now.ss_size >= call->arm.min_altstack_bytes)
        return 0;
    if (enabled && call->sp - (uintptr_t)now.ss_sp <= now.ss_size)
        return -EAGAIN;
    long base = take_altstack(slot, call);
    if (base < 0)
        return -ENOMEM;
    slot->altstack = (void *)base;
    /* It may stay, which spares the thread another stop, unless the program would notice. */
    slot->restores_altstack = enabled || signals_want_altstack();
    slot->replaced_altstack = now;
    stack_t own = {.ss_sp = (void *)base, .ss_size = ALTSTACK_BYTES};
    /* A thread that blocks everything may have unmapped its stack, to exit. */
    if (!call->arm.open_mask && call->sp >= slot->stack_low && call->sp < slot->stack_high)
        frames_keep_altstack(call->sp, slot->stack_high, &own);
    return (int)SYSCALL(sigaltstack, &own, NULL);
}

static struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

static int start_timer(struct slot *slot, const struct agent_call *call)
{
    struct sigevent event = {
        .sigev_value.sival_ptr = slot,
        .sigev_signo = agent_lasting.notice.signal,
        .sigev_notify = SIGEV_THREAD_ID,
        ._sigev_un._tid = slot->tid,
    };
    int32_t timer = 0;
    long result = SYSCALL(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer);
    if (result < 0)
        return result == -EAGAIN ? -EDQUOT : (int)result;
    slot->timer = timer + 1;
    /* A session that ended before the store has missed this timer, and has taken the handler. */
    if (agent_state.session != call->session) {
        thread_delete_timer(slot);
        return -ECANCELED;
    }
    struct itimerspec times = {timespec_of(call->arm.period_ns), timespec_of(call->arm.first_ns)};
    return (int)SYSCALL(timer_settime, timer, 0, &times, NULL);
}

static int arm_slot(struct slot *slot, const struct agent_call *call)
{
    if (agent_state.session != call->session)
        return -ECANCELED;
    thread_delete_timer(slot); /* this thread's, or that of one that has exited */
    signals_discard_ticks();
    if (!signals_installed())
        return -ESTALE;
    int32_t tid = (int32_t)SYSCALL(gettid);
    if (slot->tid != tid) {
        slot->tid = tid;
        slot->debt = slot->carried_periods = 0;
        slot->opened_mask = slot->restores_altstack = false;
        slot->altstack = NULL;
    }
    if (!slot->ring) {
        long ring = memory_map_after(agent_state.control,
                                     agent_state.view_bytes + call->slot * RING_MAPPING_BYTES,
                                     RING_MAPPING_BYTES);
        if (ring < 0)
            return -ENOMEM;
        slot->ring = (struct ring *)ring;
    }
    slot->stack_low = call->arm.stack_low;
    slot->stack_high = call->arm.stack_high;
    int result = ensure_altstack(slot, call);
    if (result == 0)
        result = start_timer(slot, call);
    if (result < 0)
        return result;
    /* A thread that blocks everything may be about to unmap its stack and exit. */
    slot->wary_samples = call->arm.open_mask ? 2 : 0;
    uint64_t mask = (call->mask & ~mask_of(agent_lasting.notice.signal)) | mask_of(SIGKILL);
    if (call->arm.open_mask)
        agent_lasting.opened_mask = mask;
    slot->opened_mask |= call->arm.open_mask || (call->mask && mask == agent_lasting.opened_mask);
    return (slot->opened_mask ? ARMED_OPENED_MASK : 0) |
           (slot->restores_altstack ? ARMED_REPLACED_ALTSTACK : 0);
}

int thread_arm(const struct agent_call *call)
{
    for (uint32_t count = agent_state.slot_count; count <= call->slot;)
        if (atomic_compare_exchange_weak(&agent_state.slot_count, &count, call->slot + 1))
            break;
    struct slot *slot = &agent_state.slots[call->slot];
    slot->calls++;
    int result = arm_slot(slot, call);
    slot->calls--;
    return result;
}

int thread_release(const struct agent_call *call)
{
    struct slot *slot = &agent_state.slots[call->slot];
    if (slot->tid != SYSCALL(gettid))
        return -ECANCELED;
    thread_delete_timer(slot);
    signals_discard_ticks();
    stack_t now = {0};
    SYSCALL(sigaltstack, NULL, &now);
    if (slot->restores_altstack && now.ss_sp == slot->altstack &&
        call->sp - (uintptr_t)now.ss_sp > now.ss_size)
        SYSCALL(sigaltstack, &slot->replaced_altstack, NULL);
    slot->opened_mask = slot->restores_altstack = false;
    return 0;
}
