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
    uint64_t due_ns; /* from when another check is cheap enough */
    bool asking;
};

/* A kernel before 5.9 does not count them. */
static inline int filters_count(const struct procfs_status *thread)
{
    return thread->seccomp ? (int)thread->seccomp_filters ?: 1 : 0;
}

/* The most filters that any of its threads has; -EAGAIN while checking them takes time; or -EPERM,
 * see `verdict`. The first `trusted` of them have been checked before. */
int filters_check(struct filters *filters, const struct process *process, struct tracer *tracer,
                  int trusted);
/* Whether the check has long been waiting for a thread that a stop would not disturb. */
bool filters_are_overdue(const struct filters *filters);
void filters_deinit(struct filters *filters, struct tracer *tracer);
