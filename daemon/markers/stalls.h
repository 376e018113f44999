/* Finds the stalls of one thread's event loop, and their stacks, from the long gaps between its
 * heartbeats and the stacks that were seen meanwhile. Times are CLOCK_MONOTONIC. */
#pragma once

#include "common/profile/profile.h"

struct gap {
    uint64_t start_ns, end_ns;
    /* The loop does not say when it waits, so only time that it was seen on a CPU is a stall. */
    bool may_be_idle;
};

struct stall_sighting {
    uint64_t time_ns, weight_ns;
    uint32_t node;
};

/* Zeroed when empty. */
struct stalls {
    ARRAY(struct gap) gaps; /* that have ended, and wait for their last samples */
    ARRAY(struct stall_sighting) sightings;
};

void stalls_deinit(struct stalls *stalls);

void stalls_see(struct stalls *stalls, struct stall_sighting sighting);
void stalls_forget(struct stalls *stalls, uint64_t before_ns);

/* Whether a gap holds a stall. If so, sets its time, duration, node and kind. */
bool stalls_judge(const struct stalls *stalls, const struct gap *gap, struct profile_marker *stall);
