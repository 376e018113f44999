/* Carries a module's answers over into a profile. */
#pragma once

#include "common/profile/profile.h"
#include "common/symbols/name_cache.h"

/* The path of a module that stands for a process's generated code. It has no unwind entries to
 * group addresses by, so all that have no name are one function, [unknown]. */
#define FRAME_NAMING_GENERATED "[jit]"

/* Indexes of frames. */
typedef ARRAY(uint32_t) frame_list;

/* Names the frames, all of one module, and passes the notes on. A frame that has a function keeps
 * it unless the answer says more. `names` may be NULL. 0 or -ENOMEM. */
int frame_naming_apply(struct profile *profile, const frame_list *frames,
                       const struct name_cache *names);
