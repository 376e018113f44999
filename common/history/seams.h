/* A marker that outlasts a window has a piece in each. In their sum the pieces are made one again.
 */
#pragma once

#include "common/profile/profile.h"

/* The keys of `seams` are the times at which the windows begin. 0 or -ENOMEM. */
int seams_join_markers(struct profile *sum, const struct map *seams);
