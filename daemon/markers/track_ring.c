/* Reads a track's ring, checks each event, and passes it on. */
#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/markers/track.h"
#include "daemon/target/shared_counter.h"

#define FUTURE_NS NS_PER_S    /* an event that is further ahead is damage */
#define MAX_STEP (1ULL << 40) /* and so is a counter that grows by more */

static void count_beats(struct track *track, uint64_t beats)
{
    uint64_t step = shared_counter_step(&track->beats, beats, MAX_STEP);
    struct thread_facts *facts =
        track->heard && step ? journal_thread(track->owner->journal, track_account(track)) : NULL;
    if (facts)
        facts->heartbeat_count += step;
}

/* Returns whether it makes sense. */
static bool take(struct track *track, const struct profd_abi_event *event, const char *data)
{
    uint64_t word = 0;
    if (event->kind == PROFD_ABI_THREAD || event->kind == PROFD_ABI_STALL) {
        if (event->length != sizeof word)
            return false;
        memcpy(&word, data, sizeof word);
    }
    if (event->kind == PROFD_ABI_THREAD) {
        if ((pid_t)event->value <= 0)
            return false;
        count_beats(track, word);
        track_abandon_intervals(track);
        track_welcome(track, (pid_t)event->value);
        track->heard = true;
    }
    if (!track->tid)
        return false;
    track->alive_ns = MAX(track->alive_ns, event->time_ns);
    switch (event->kind) {
    case PROFD_ABI_THREAD:
        return true;
    case PROFD_ABI_THREAD_NAME:
        track_set_text(&track->name, data, event->length);
        return true;
    case PROFD_ABI_PROCESS_NAME:
        track_set_text(&track->owner->name, data, event->length);
        return true;
    case PROFD_ABI_MARK:
    case PROFD_ABI_STACK:
    case PROFD_ABI_BEGIN:
    case PROFD_ABI_OPEN:
    case PROFD_ABI_CLOSE:
        track_take_marker(track, event, data);
        return true;
    case PROFD_ABI_END:
        track_end_nested(track, event->value, event->time_ns);
        return true;
    case PROFD_ABI_LABEL:
    case PROFD_ABI_UNLABEL:
    case PROFD_ABI_LABELS_LOST:
    case PROFD_ABI_LABELS_ANEW:
        track_take_label(track, event, data);
        return true;
    case PROFD_ABI_STALL:
        track_add_gap(track, MIN(word - track->owner->clock_offset_ns, event->time_ns),
                      event->time_ns, event->value);
        return true;
    default:
        return false;
    }
}

void track_count_troubles(struct journal *journal, uint64_t *seen, const uint64_t *counters)
{
    for (size_t i = 0; i < PROFD_ABI_TROUBLES; i++)
        journal->troubles[i] +=
            shared_counter_step(&seen[i], PROFD_ABI_LOAD(counters[i]), MAX_STEP);
}

struct loop_reading {
    uint64_t beats, loop, turn_ns, tid;
};

/* Before the events, so that they include every stall up to this turn. */
static struct loop_reading read_loop(const struct profd_abi_ring *ring)
{
    struct loop_reading reading;
    reading.beats = PROFD_ABI_LOAD(ring->beats);
    reading.loop = PROFD_ABI_LOAD(ring->loop);
    reading.turn_ns = PROFD_ABI_LOAD(ring->turn_ns);
    reading.tid = PROFD_ABI_LOAD(ring->tid);
    return reading;
}

static void take_loop(struct track *track, const struct loop_reading *reading, uint64_t read_ns)
{
    if (!track->heard || reading->tid != (uint64_t)track->inner_tid)
        return;
    count_beats(track, reading->beats);
    track->loop = (uint32_t)reading->loop;
    track->turn_ns = MAX(track->turn_ns, reading->turn_ns - track->owner->clock_offset_ns);
    if (track->turn_ns <= read_ns)
        track->stall_free_ns = track->turn_ns;
}

void track_read(struct track *track, struct profd_abi_ring *ring, uint64_t until_ns)
{
    struct loop_reading loop = read_loop(ring);
    uint64_t head = PROFD_ABI_LOAD(ring->head), lap_end = PROFD_ABI_LOAD(ring->lap_end),
             tail = track->tail;
    size_t read_bytes = 0;
    while (tail != head) {
        size_t offset = tail & (PROFD_ABI_RING_BYTES - 8);
        if (tail == lap_end && offset) {
            tail += PROFD_ABI_RING_BYTES - offset;
            continue;
        }
        struct profd_abi_event event = {.kind = UINT16_MAX};
        if (offset + sizeof event <= PROFD_ABI_RING_BYTES)
            memcpy(&event, ring->data + offset, sizeof event);
        atomic_signal_fence(memory_order_seq_cst); /* what is checked is this copy */
        event.time_ns -= track->owner->clock_offset_ns;
        size_t bytes = sizeof event + PROFD_ABI_PADDED(event.length);
        if (event.kind == PROFD_ABI_STACK)
            bytes += sizeof(struct profd_abi_frame) + PROFD_ABI_PADDED(event.value);
        bool sound = head - tail <= 2 * PROFD_ABI_RING_BYTES && bytes <= head - tail &&
                     offset + bytes <= PROFD_ABI_RING_BYTES && event.length <= PROFD_ABI_TEXT_BYTES;
        if (sound && event.time_ns > until_ns && event.time_ns < clock_now_ns() + FUTURE_NS)
            break;
        if (!sound || event.time_ns > until_ns ||
            !take(track, &event, ring->data + offset + sizeof event)) {
            track->owner->journal->troubles[TROUBLE_DAMAGE]++;
            track->labels_lost = true;
            tail = head;
            break;
        }
        tail += bytes;
        read_bytes += bytes;
    }
    track->read_bytes += read_bytes;
    if (tail != track->tail)
        PROFD_ABI_STORE(ring->tail, track->tail = tail);
    track_count_troubles(track->owner->journal, track->troubles, ring->troubles);
    take_loop(track, &loop, tail == head ? UINT64_MAX : until_ns);
}
