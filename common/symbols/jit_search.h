/* The two files in which runtimes name the code that they generate. Neither is trusted, and both
 * may end in the middle of a record, since the runtime is still writing. */
#pragma once

#include <stdio.h>

#include "common/symbols/query.h"

struct jit_record {
    const char *name;
    uint64_t end_offset; /* in the file */
    uint64_t time_ns;    /* CLOCK_MONOTONIC, says the file; 0 if it does not tell */
};

/* Called, in the file's order, for each record and each query that it covers. 0 or -ENOMEM. */
typedef int jit_finding(void *context, uint64_t address, const struct jit_record *record);

/* Each returns 0, -ENOMEM, or -EBADMSG for another format. */

/* perf-PID.map: lines of START SIZE NAME. */
int jit_search_perf_map(FILE *stream, const query_list *queries, jit_finding *found, void *context);

/* jit-PID.dump: binary records of loaded and moved code. */
int jit_search_dump(FILE *stream, const query_list *queries, jit_finding *found, void *context);
