/* What selections, merges and ranges all do to a profile's heap tables. */
#pragma once

#include "common/profile/profile.h"

/* What one sampled allocation stands for. One that is older than the profile was not made in it. */
struct profile_heap_site heap_rows_site(const struct profile_allocation *allocation);

/* For a window that is followed by another, which has all that is still live. */
void heap_rows_forget_live(struct profile *profile);
