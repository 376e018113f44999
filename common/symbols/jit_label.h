/* Turns what a runtime calls its code into the name of a function. */
#pragma once

#include "common/profile/profile.h"

enum jit_runtime {
    RUNTIME_UNKNOWN,
    RUNTIME_NODE,
    RUNTIME_JVM,
};

/* The profile's function for a name in a perf map or jitdump; PROFILE_NONE when memory is short.
 * All that a runtime has compiled from one function of the source is one. */
uint32_t jit_label_function(struct profile *profile, uint32_t module, enum jit_runtime runtime,
                            const char *symbol);
