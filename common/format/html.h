/* The self-contained web page. Its sources are in page/; model.js describes the data. */
#pragma once

#include <stdio.h>

#include "common/base/error.h"
#include "common/profile/diff.h"

#define HTML_MAX_NODES 10000000

/* The red and blue page. `both` is the merge of the diff's two profiles, whose first
 * `threads_before` threads are the earlier one's. `heading` is lines of text, a title first. */
int html_write_diff(FILE *stream, const struct diff *diff, const struct profile *both,
                    size_t threads_before, const char *heading, struct error *error);
