/* The two files in which runtimes name the code that they generate. Neither is trusted, and both
 * may end in the middle of a record, since the runtime is still writing. Where an address was used
 * more than once, the last name wins. Each returns 0, -ENOMEM, or -EBADMSG for another format. */
#pragma once

#include <stdio.h>

#include "common/symbols/query.h"

/* perf-PID.map: lines of START SIZE NAME. */
int jit_search_perf_map(FILE *stream, query_list *queries);

/* jit-PID.dump: binary records of loaded and moved code. */
int jit_search_dump(FILE *stream, query_list *queries);
