/* For workloads that hand their work to short threads and processes. */
#pragma once

#include <sys/resource.h>

#include "tests/workloads/workload.h"

/* Runs `work` in a new thread or process, and waits for it. */
static inline void run_apart(void *(*work)(void *), bool in_thread)
{
    if (in_thread) {
        join_thread(start_thread(work, NULL));
        return;
    }
    pid_t child = fork();
    if (child == 0) {
        work(NULL);
        _exit(0);
    }
    expect_success(child);
}

/* Of this process, and of the children that it has waited for. */
static inline int64_t family_cpu_ns(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_CHILDREN, &usage) == 0);
    return now_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_NS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}
