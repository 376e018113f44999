/* Takes one sample. On a thread's own stack this makes no system call. */
#include <time.h>

#include "common/abi/record.h"
#include ARCH_HEADER(daemon/agent/context)
#include "daemon/agent/capture.h"
#include "daemon/agent/state.h"

enum {
    WORD_BUDGET = 6144, /* frames or copied words for each tick: about 1% of the thread's time */
    MIN_ROOM_BYTES = 4096,
};

static uint64_t read_time(void)
{
    /* The coarse clock needs neither a system call nor the TSC, either of which may be denied,
     * and CPU timers fire on the very tick that advances it. No time namespace shifts it. */
    bool exact = agent_state.control->exact_times;
    return clock_read(agent_state.clock_gettime, exact ? CLOCK_MONOTONIC : CLOCK_REALTIME_COARSE) |
           (exact ? RECORD_EXACT_TIME : 0);
}

__attribute__((hot)) void sample_take(struct slot *slot, uint32_t periods,
                                      const ucontext_t *context)
{
    struct ring *ring = slot->ring;
    periods += slot->carried_periods;
    slot->carried_periods = 0;
    /* The agent's stubs have no unwind data, and last for a few instructions. */
    bool in_agent = (uintptr_t)&agent_lasting - context_frame(context).pc <= AGENT_TEXT_BYTES;
    if (slot->debt >= WORD_BUDGET || in_agent) {
        slot->debt -= in_agent ? 0 : WORD_BUDGET;
        slot->carried_periods = periods;
        ring->deferred_count += !in_agent;
        return;
    }

    size_t room;
    struct sample_record *record = ring_reserve(ring, &room);
    struct capture capture = {agent_state.control,
                              {&agent_state.cached_sequence, &agent_state.rows},
                              context_frame(context),
                              context,
                              slot->stack_low,
                              slot->wary_samples ? 0 : slot->stack_high,
                              .trail = slot->trail.marks ? &slot->trail : NULL};
    size_t bytes = room < MIN_ROOM_BYTES ? 0 : capture_stack(&capture, record, room);
    slot->wary_samples -= slot->wary_samples > 0;
    if (!bytes) {
        ring->dropped_count++;
        ring->dropped_periods += periods;
        return;
    }
    record->unix_ns = read_time();
    record->periods = periods;
    ring_commit(ring, &record->header, bytes);
    if (bytes / 8 > WORD_BUDGET)
        slot->debt += bytes / 8 - WORD_BUDGET;
}
