/* Finds what a user means by a name or a glob. */
#pragma once

#include "common/base/error.h"
#include "common/profile/profile.h"

/* Sets `bit` in the mark of each function that the pattern stands for: those with exactly that
 * name, symbol or short name or, if there is none, those whose name it matches as a glob. So
 * `operator*` and `[unsampled]` need no quoting. -ENOENT if there is none, with near names in the
 * message. `marks` may be NULL. */
int pattern_mark_functions(const struct profile *profile, const char *pattern, uint64_t *marks,
                           uint64_t bit, struct error *error);

/* Whether it is the id, the name, or a glob that matches the name. */
bool pattern_matches_task(const char *pattern, int32_t id, const char *name);
