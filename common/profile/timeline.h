/* A profile as a list of weighted stacks in the order of time, for formats that want samples.
 *
 * The list accounts for every node's self time. What no timestamped sample covers ([unsampled]
 * time, samples that have left the ring, other tools' files) follows as events without a time.
 * Waits are in it if the profile is weighed by wall time. */
#pragma once

#include "common/profile/profile.h"

#define TIMELINE_UNTIMED UINT64_MAX

struct timeline_event {
    uint64_t time_ns, weight;      /* a sample's weight leads up to its time, a wait's follows it */
    uint32_t thread, node, labels; /* of the profile */
    enum profile_state state;
};

/* Sorted by thread, then by time. */
struct timeline {
    ARRAY(struct timeline_event) events;
};

/* 0 or -ENOMEM. */
int timeline_init(struct timeline *timeline, const struct profile *profile);
void timeline_deinit(struct timeline *timeline);

/* The part of a recording whose timed rows are all there. */
struct time_window {
    uint64_t since_ns, until_ns;
};

struct time_window timeline_window(const struct profile *profile);

/* When a timed event began and ended, within the recording. */
struct time_window timeline_event_span(const struct profile *profile,
                                       const struct timeline_event *event);

/* Turns weights into whole numbers of steps. What is rounded off one goes to the next, so that
 * the counts add up to the rounded sum. */
struct rounding {
    uint64_t step, carry;
};

static inline struct rounding rounding_start(uint64_t step)
{
    return (struct rounding){step, step / 2};
}

static inline uint64_t rounding_next(struct rounding *rounding, uint64_t weight)
{
    weight += rounding->carry;
    rounding->carry = weight % rounding->step;
    return weight / rounding->step;
}
