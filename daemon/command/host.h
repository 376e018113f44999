/* What a process must do before it holds a profiler. */
#pragma once

#include "common/base/options.h"

/* --max-memory, for a uint64_t. */
extern const struct option_spec host_memory_options[];

/* Raises the limit on descriptors, blocks SIGCHLD, and makes failed writes errors and not signals.
 * Children inherit all that, so start them first. */
void host_prepare(void);

/* Blocks the signals that ask a program to end, and returns a descriptor that reports them. */
int host_catch_termination(struct error *error);
