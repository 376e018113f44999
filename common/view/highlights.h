/* The summary's lines on time. Each appears only if it has something to say, and is one line. */
#pragma once

#include "common/view/chronicle.h"
#include "common/view/screen.h"
#include "common/view/threads.h"

#define HIGHLIGHT_ROWS 3

/* Returns the number of lines. */
size_t highlights_print(const struct screen *screen, const struct chronicle *chronicle,
                        const struct thread_totals *threads, size_t columns);
