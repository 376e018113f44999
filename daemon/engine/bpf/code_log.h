/* The kernel's reports of new code: each executable mapping, and each exec. They come through one
 * perf buffer a CPU, for every process of the machine, and are put in order here. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "common/base/array.h"
#include "daemon/target/maps.h"

struct code_change {
    uint64_t time_ns;
    pid_t pid, tid;
    bool exec;                 /* every mapping is gone; otherwise: */
    struct maps_entry mapping; /* it owns its path */
};

/* Zeroed when empty. */
struct code_log {
    ARRAY(struct code_change) changes;
    size_t first; /* those before it have been taken */
    bool unsorted;
    bool incomplete; /* reports have been lost; for the reader to clear */
};

void code_log_deinit(struct code_log *log);

/* Takes a perf record that ends in a sample id of PERF_SAMPLE_TID and PERF_SAMPLE_TIME. */
void code_log_add(struct code_log *log, const void *record, size_t bytes);

/* The oldest change up to `until_ns`, or NULL. It is valid until the next call of any kind. */
const struct code_change *code_log_take(struct code_log *log, uint64_t until_ns);
