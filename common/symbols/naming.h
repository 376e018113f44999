/* Gives a profile's frames their functions. */
#pragma once

#include "common/profile/profile.h"
#include "common/symbols/module.h"

/* Slow. Names every frame that has no function yet. `modules[i]` is the image of the profile's
 * module i, or NULL if there is none; such frames, and those with no module, come out unnamed.
 * Modules remember their answers, so no address is resolved twice. 0 or -ENOMEM. */
int naming_apply(struct profile *profile, struct module *const *modules);
