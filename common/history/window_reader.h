/* Reads the windows of a range in order, while a second thread decodes ahead. */
#pragma once

#include "common/history/range.h"

/* A sequence from this on is that of an open window, and counts its place in the list. */
#define WINDOW_OPEN ((uint64_t)INT64_MAX)

/* `profile` is trimmed to the range, and may be changed. It is NULL for a file that cannot be read,
 * and `error` then says why. A failure ends the reading. */
typedef int window_taker(void *context, const struct window *window, struct profile *profile,
                         struct error *error);

int window_reader_run(const struct history_range *range, const struct windows *windows,
                      open_windows *open, window_taker *take, void *context, struct error *error);
