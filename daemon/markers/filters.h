/* Whether a process's seccomp filters allow the system calls of profd.h. Where they cannot be tried
 * out, they are read, which takes one brief stop of a thread. Collector thread only. */
#pragma once

#include "daemon/recording/process.h"
#include "daemon/target/tracer.h"

/* Start it zeroed. */
struct filters {
    struct seccomp_verdict verdict;
    uint32_t judged_count, asked_count; /* of filters */
    uint64_t first_ns;
    bool asking;
};

/* The highest mode among its threads; -EAGAIN while that takes time; or -EPERM, see `verdict`. */
int filters_check(struct filters *filters, const struct process *process, struct tracer *tracer);
void filters_deinit(struct filters *filters, struct tracer *tracer);
