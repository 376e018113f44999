/* Each thread's part of a profile. */
#pragma once

#include "common/profile/timeline.h"
#include "common/view/json_report.h"

struct thread_total {
    uint32_t thread;
    uint64_t weight, unsampled_ns;
    uint64_t state_ns[STATE_COUNT];
};

/* Every thread, the busiest first. */
struct thread_totals {
    ARRAY(struct thread_total) rows;
    uint64_t whole, state_ns[STATE_COUNT];
};

/* Whether `state_ns` tells of time off the CPU too. */
static inline bool thread_totals_have_states(const struct profile *profile)
{
    return profile->recording.mode == MODE_WALL && profile->recording.unit == UNIT_NANOSECONDS;
}

/* 0 or -ENOMEM. */
int thread_totals_init(struct thread_totals *totals, const struct profile *profile);
void thread_totals_deinit(struct thread_totals *totals);

/* Writes the list "threads", with at most `limit` rows. */
void thread_totals_write_json(struct json_report *report, const struct profile *profile,
                              const struct thread_totals *totals, size_t limit);
