/* A snapshot's nodes hold CPU time, and other tables the rest. A reader weighs the nodes of its own
 * copy by one metric, so that views and exports need to know of no other.
 *
 * By wall time, each wait gets a frame below its stack, `[blocked in FUNCTION]` or `[runnable]`, to
 * which `portions` and `waits` then refer; every portion is then a part of its node's `self_ns`.
 * By heap bytes, `samples` are the allocations, and there are no portions or waits.
 * A profile that has been reweighed is not to be saved as a snapshot. */
#pragma once

#include "common/base/error.h"
#include "common/profile/profile.h"

#define METRIC_NAMES "cpu, wall, heap-live or heap-allocated"
#define METRIC_RUNNABLE "[runnable]"
#define METRIC_UNKNOWN "[runnable or blocked]"
#define METRIC_BLOCKED "[blocked" /* begins the name */

/* Notes the choice, if the profile has that metric; NULL leaves it to the recording's mode. Another
 * tool's file has one metric, whatever its name. */
int metric_choose(struct profile *profile, const char *name, struct error *error);

/* What the nodes are weighed by, or will be: never WEIGH_AS_RECORDED. */
enum profile_weighing metric_chosen(const struct profile *profile);

static inline bool metric_is_heap(const struct profile *profile)
{
    return metric_chosen(profile) >= WEIGH_HEAP_LIVE;
}

/* Whether it is one of the frames that mark a wait. */
bool metric_is_state(const struct profile *profile, uint32_t function);

/* The sum that the nodes have, or will have, by the chosen metric. */
uint64_t metric_total(const struct profile *profile);

/* Weighs the nodes by it, unless that has been done, and sums the totals. 0 or -ENOMEM. */
int metric_apply(struct profile *profile);
