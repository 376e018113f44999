/* The report of `profctl stacks`. Its profile has a marker for each thread, whose name is the
 * thread's state and whose node is its stack. */
#pragma once

#include <stdio.h>

#include "common/profile/profile.h"

/* Threads with the same state, functions and lines are shown together. 0 or -ENOMEM. */
int stacks_write(FILE *stream, const struct profile *profile, bool json);
