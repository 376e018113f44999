/* Tells the user how to get names and callers out of a language runtime. */
#pragma once

#include <sys/types.h>

#include "common/symbols/jit_label.h"

#define JVM_FRAME_POINTER_FLAG "-XX:+PreserveFramePointer"

struct jit_subject {
    enum jit_runtime runtime;
    pid_t pid;
    bool alive;
    bool refused_file;         /* its perf map or jitdump is not its user's own */
    bool lacks_frame_pointers; /* then callers go missing, also from stacks that look whole */
};

/* The runtime that a program or library is part of. */
enum jit_runtime jit_runtime_of(const char *path);

/* Each adds notes to a named profile, and returns 0 or -ENOMEM. */

/* On what the generated code in `module` lacks, if enough of the time is affected. */
int jit_advise(struct profile *profile, uint32_t module, const struct jit_subject *subject);
/* On interpreters, whose frames are not those of the program that they run. */
int jit_advise_on_interpreters(struct profile *profile);
