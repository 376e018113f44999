/* Sets of labels, as profile.h describes them. */
#pragma once

#include "common/profile/profile.h"

/* The set that has this label too, in place of any other with its key; PROFILE_NONE when memory is
 * short. A full set stays as it is. `index` is the caller's, and zeroed to begin with. */
uint32_t labels_add(struct profile *profile, struct map *index, uint32_t set, uint32_t key,
                    uint32_t value);
