/* Threads that each repeat one self-checking job until the finish. At every step, the workload
 * says "alive" once each of them has done its job again. */
#pragma once

#include "tests/workloads/workload.h"

struct job {
    const char *name;
    void (*run)(void);
    pthread_t thread;
    bool progressed, finished;
};

#define JOB(function)                                                                              \
    {                                                                                              \
        .name = #function, .run = (function), .thread = 0, .progressed = false, .finished = false  \
    }

static inline void *repeat_job(void *argument)
{
    struct job *job = (struct job *)argument;
    name_thread(job->name);
    while (!__atomic_load_n(&job->finished, __ATOMIC_RELAXED)) {
        job->run();
        __atomic_store_n(&job->progressed, true, __ATOMIC_RELAXED);
    }
    return NULL;
}

static inline void await_progress(struct job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        __atomic_store_n(&jobs[i].progressed, false, __ATOMIC_RELAXED);
    for (size_t i = 0; i < count; i++)
        while (!__atomic_load_n(&jobs[i].progressed, __ATOMIC_RELAXED))
            usleep(500);
}

static inline void run_crew(struct job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        jobs[i].thread = start_thread(repeat_job, &jobs[i]);
    await_progress(jobs, count);
    say("ready");
    while (await_step()) {
        await_progress(jobs, count);
        say("alive");
    }
    for (size_t i = 0; i < count; i++) {
        __atomic_store_n(&jobs[i].finished, true, __ATOMIC_RELAXED);
        join_thread(jobs[i].thread);
    }
}

#define RUN_CREW(jobs) run_crew(jobs, sizeof(jobs) / sizeof((jobs)[0]))
