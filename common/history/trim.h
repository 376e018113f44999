/* Makes a window into the shorter one that would have been recorded between two of its times. */
#pragma once

#include "common/profile/profile.h"

/* The times count from its start, and `since_ns` < `until_ns` <= its duration. Stacks go by their
 * timestamps. Time without a stack has none, so it is taken to be spread evenly; so are the stacks
 * of a window that outgrew its timestamps, which then gets a note. 0 or -ENOMEM. */
int trim_window(struct profile *profile, uint64_t since_ns, uint64_t until_ns);
