/* Tells whether a session's rings can be left as they are for a while longer. */
#include "daemon/engine/signal/record_reader.h"
#include "daemon/engine/signal/session.h"

static bool counters_stand(const struct ring_slot *slot)
{
    const struct ring *ring = slot->ring;
    return ring->dropped_count == slot->dropped_count &&
           ring->deferred_count == slot->deferred_count &&
           ring->late_periods == slot->late_periods && ring->eintr_count == slot->eintr_count;
}

/* Adds up the weight of a ring's samples, if they are whole stacks and take little room. */
static bool weigh_ring(const struct ring_slot *slot, uint64_t *periods)
{
    struct ring_reader ahead = slot->reader;
    const void *record;
    size_t seen = 0;
    for (uint32_t bytes; (record = ring_peek(slot->ring, &ahead, &bytes)); ahead.tail += bytes) {
        struct raw_sample sample;
        seen += bytes;
        if (seen > RING_EASY_BYTES || !record_read(record, bytes, &sample) ||
            sample.end != WALK_ROOT)
            return false;
        *periods += sample.periods;
    }
    return ahead.damage_count == slot->reader.damage_count;
}

bool glance_at_session(struct session *session, uint64_t now_ns)
{
    if (session->link.calls.count || session->review.unfinished)
        return false;
    uint64_t periods = 0;
    ARRAY_EACH (slot, &session->slots)
        if (slot->thread && (!counters_stand(slot) || !weigh_ring(slot, &periods)))
            return false;
    session->process->undrained_ns = periods * session->process->context->period_ns;
    return !periods ||
           !(watch_is_due(session, now_ns) || process_code_may_change(session->process));
}
