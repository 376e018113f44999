/* Makes a window into the shorter one that would have been recorded between two of its times. */
#pragma once

#include "common/profile/profile.h"

/* The times count from its start, and `since_ns` < `until_ns` <= its duration. Stacks go by their
 * timestamps. Time without a stack has none, so it is taken to be spread evenly; so are stacks that
 * have lost theirs, over the time before `held_since_ns`, and with a note. 0 or -ENOMEM. */
int trim_window(struct profile *profile, uint64_t since_ns, uint64_t until_ns);

/* For a caller that knows how much time without a stack the trimmed range really had. */
void trim_set_unsampled(struct profile *profile, uint64_t unsampled_ns);
