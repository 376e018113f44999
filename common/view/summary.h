/* The one-screen summary of a profile. */
#pragma once

#include <stdio.h>

#include "common/profile/profile.h"

/* Fits the width of the terminal, if `stream` is one. `saved_path` is the file that holds the
 * profile, which the summary names and quotes in a next command; NULL for the live daemon.
 * `opener` is the command for that file, or NULL for profctl.
 * The profile's frames must be named and its totals summed. 0 or -ENOMEM. */
int summary_print(FILE *stream, const struct profile *profile, const char *saved_path,
                  const char *opener);
