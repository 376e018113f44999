/* The collector's end of the rings. */
#include <errno.h>
#include <sys/mman.h>

#include "common/base/clock.h"
#include "daemon/engine/signal/record_reader.h"
#include "daemon/engine/signal/session.h"
#include "daemon/markers/markers.h"
#include "daemon/target/kernel.h"
#include "daemon/target/shared_counter.h"

/* A thread cannot have run for longer than the time that has passed, give or take a tick. */
#define CREDIT_SLACK_NS (100 * NS_PER_MS)

enum {
    STARTING_DEFERRALS = 16
};

/* Labels are matched with samples by their times. A program that has any reads the exact clock
 * itself, so the handler may too. */
static void choose_clock(struct session *session)
{
    int64_t offset_ns;
    bool exact = markers_want_times(session->context->markers, session->process->pid, &offset_ns);
    if (exact && !session->shared.control->exact_times) {
        session->clock_offset_ns = offset_ns;
        session->shared.control->exact_times = true;
    }
}

int drain_take_slot(struct session *session, struct thread *thread)
{
    struct arming *arming = thread->engine_state;
    if (arming->slot_plus_1)
        return (int)arming->slot_plus_1 - 1;
    choose_clock(session);
    uint32_t index = 0;
    while (index < session->slots.count && session->slots.items[index].thread)
        index++;
    if (index == AGENT_MAX_THREADS)
        return -ENOSPC;
    if (index == session->slots.count) {
        struct ring *ring = ARRAY_RESERVE(&session->slots, (size_t)index + 1) < 0
                                ? NULL
                                : shared_map_ring(&session->shared, index);
        if (!ring)
            return -ENOMEM;
        session->slots.items[session->slots.count++] = (struct ring_slot){.ring = ring};
    }
    struct ring_slot *slot = &session->slots.items[index];
    slot->thread = thread;
    slot->drained_ns = clock_now_ns();
    slot->credited_ns =
        slot->drained_ns - CREDIT_SLACK_NS - 2 * session->process->context->period_ns;
    arming->slot_plus_1 = index + 1;
    return (int)index;
}

void drain_free_slots(struct session *session)
{
    ARRAY_EACH (slot, &session->slots)
        munmap(slot->ring, RING_MAPPING_BYTES);
    ARRAY_FREE(&session->slots);
}

/* A step that is too large is damage, which the caller reports. */
static uint64_t advance(uint64_t *seen, uint64_t now)
{
    return shared_counter_step(seen, now, UINT64_MAX);
}

static void read_counters(struct session *session, struct ring_slot *slot, uint64_t elapsed_periods)
{
    struct ring *ring = slot->ring;
    uint64_t count = advance(&slot->dropped_count, ring->dropped_count);
    uint64_t periods = advance(&slot->dropped_periods, ring->dropped_periods);
    uint64_t deferred = advance(&slot->deferred_count, ring->deferred_count);
    uint64_t late = advance(&slot->late_periods, ring->late_periods);
    struct arming *arming = slot->thread->engine_state;
    arming->disturbed |= advance(&slot->eintr_count, ring->eintr_count) != 0;
    session->process->wants_scan |= late || arming->disturbed;
    arming->late_periods += late > elapsed_periods ? 0 : late;
    if (count > elapsed_periods || periods > elapsed_periods || deferred > elapsed_periods) {
        slot->reader.damage_count++;
    } else if (count || periods || deferred) {
        const struct process_context *context = session->process->context;
        books_claim(context->books, slot->thread->account, LOSS_RING_FULL, count,
                    periods * context->period_ns);
        arming->periods += periods;
        session->watch.heard = arming->heard = true;
        /* The first few come from stacks that were copied while their rows were being built. */
        bool backed_off = slot->deferred_count > STARTING_DEFERRALS;
        session->news |= backed_off && !session->backed_off;
        session->backed_off |= backed_off;
    }
}

struct drain {
    struct session *session;
    struct ring_slot *slot;
    uint64_t now_ns;
    int64_t unix_offset_ns;
};

static void date_and_label(const struct drain *drain, struct raw_sample *sample)
{
    const struct session *session = drain->session;
    bool exact = sample->time_ns & RECORD_EXACT_TIME;
    sample->time_ns &= ~RECORD_EXACT_TIME;
    /* The system's clock may have been set meanwhile. */
    sample->time_ns -= exact ? session->clock_offset_ns : drain->unix_offset_ns;
    if (sample->time_ns < drain->slot->drained_ns - KERNEL_TICK_MAX_NS ||
        sample->time_ns > (exact ? clock_now_ns() : drain->now_ns))
        sample->time_ns = drain->now_ns;
    else if (exact)
        sample->labels = markers_labels(session->context->markers, session->process->pid,
                                        drain->slot->thread->tid, sample->time_ns);
}

static bool take_sample(void *context, const void *record, size_t bytes)
{
    const struct drain *drain = context;
    struct session *session = drain->session;
    struct ring_slot *slot = drain->slot;
    struct arming *arming = slot->thread->engine_state;
    uint64_t period_ns = session->process->context->period_ns;
    struct raw_sample sample;
    if (session->link.calls.count)
        tracer_poll(session->context->tracer);
    if (!record_read(record, bytes, &sample) ||
        slot->credited_ns + sample.periods * period_ns >= clock_now_ns())
        return false;
    slot->credited_ns += sample.periods * period_ns;
    date_and_label(drain, &sample);
    intake_add(session->context->intake, session->process, slot->thread, &sample);
    arming->periods += sample.periods;
    session->watch.heard = arming->heard = true;
    return true;
}

static void drain_slot(struct drain *drain)
{
    struct session *session = drain->session;
    struct ring_slot *slot = drain->slot;
    const struct process_context *context = session->process->context;
    uint64_t damage_count = slot->reader.damage_count;
    read_counters(session, slot, (drain->now_ns - slot->credited_ns) / context->period_ns);
    record_drain(slot->ring, &slot->reader, session->context->intake, take_sample, drain);
    if (slot->reader.damage_count != damage_count)
        books_claim(context->books, slot->thread->account, LOSS_RING_DAMAGED,
                    slot->reader.damage_count - damage_count, drain->now_ns - slot->drained_ns);
    slot->drained_ns = drain->now_ns;
}

void drain_session(struct session *session)
{
    if (!session->slots.count)
        return;
    choose_clock(session);
    uint64_t now_ns = clock_now_ns();
    int64_t unix_offset_ns = (int64_t)(clock_read_ns(CLOCK_REALTIME) - now_ns);
    ARRAY_EACH (slot, &session->slots) {
        if (!slot->thread)
            continue;
        drain_slot(&(struct drain){session, slot, now_ns, unix_offset_ns});
        if (slot->thread->gone) {
            ((struct arming *)slot->thread->engine_state)->slot_plus_1 = 0;
            slot->thread = NULL;
        }
    }
}
