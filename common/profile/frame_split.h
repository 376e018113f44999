/* For an address that held different code at different times: moves what has a time of its own
 * (samples, waits, markers, allocations) to stacks with the frames of that time. Weight that has
 * left the timed tables stays where it is. */
#pragma once

#include "common/profile/profile.h"

struct frame_split {
    const bool *varies; /* for each frame that a node refers to */
    /* What stands for such a frame at a time of the profile's; PROFILE_NONE when memory is short.
     * It may add frames. */
    uint32_t (*frame_at)(void *context, uint32_t frame, uint64_t time_ns);
    void *context;
};

/* For a profile that is weighed by CPU time. 0 or -ENOMEM. */
int frame_split_apply(struct profile *profile, const struct frame_split *split);
