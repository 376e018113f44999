/* Runs blocking jobs off the event loop, each on a thread that lasts as long as the job.
 *
 * Jobs of one lane run a few at a time, in order, and never hold up another lane. All functions,
 * and `done`, run on the loop's thread. */
#pragma once

#include <event2/event.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#define WORKERS_PER_LANE 2

struct workers;

struct work {
    uint64_t lane;
    void (*run)(void *context);
    void (*done)(void *context, int result); /* a negative errno if it could not be run */
    void *context;

    TAILQ_ENTRY(work) link;
    struct workers *workers;
    pthread_t thread;
    bool started;
    int result;
};

/* NULL, with errno set, on failure. */
struct workers *workers_create(struct event_base *base);

/* Waits for the jobs that have started and drops the others, without calling `done`. */
void workers_destroy(struct workers *workers);

/* The job must stay in place until `done` is called, which is never from within this call. */
void workers_submit(struct workers *workers, struct work *job);
