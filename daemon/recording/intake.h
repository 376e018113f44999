/* Where engines deliver samples. Each is finished, checked against the mappings of its time,
 * stored and booked; one that needs rows which are still being built waits here for them. */
#pragma once

#include "daemon/recording/finish.h"
#include "daemon/recording/store.h"

/* Is told of each sample of CPU time, once that has its node. */
struct intake_observer {
    void (*see)(void *context, uint32_t account, const struct raw_sample *sample, uint32_t node);
    void *context;
};

/* A ring that holds no more than this is in no danger of filling up. */
#define RING_EASY_BYTES (RING_BYTES / 16)

struct intake {
    struct store *store;
    struct books *books;
    struct complex_stepper *stepper;
    struct stack *stack;
    uint64_t start_ns;
    uint64_t drain_ns;    /* when the present drain began: mappings seen since are up to date */
    size_t drained_bytes; /* the most that one of the agent's rings has held in it */
    ARRAY(struct waiting_sample *) waiting;
    size_t waiting_bytes;
    ARRAY(struct intake_observer) observers;
};

int intake_init(struct intake *intake, struct store *store, struct books *books, uint64_t start_ns);
void intake_deinit(struct intake *intake);

/* 0 or -ENOMEM. */
int intake_add_observer(struct intake *intake, struct intake_observer observer);
void intake_remove_observer(struct intake *intake, const void *context);

/* A reading of CLOCK_MONOTONIC as the profile counts time. */
static inline uint64_t intake_time(const struct intake *intake, uint64_t time_ns)
{
    return time_ns > intake->start_ns ? time_ns - intake->start_ns : 0;
}

void intake_add(struct intake *intake, struct process *process, struct thread *thread,
                const struct raw_sample *sample);
/* For an engine that knows the mappings of each sample's time. `memo` is of that space. */
void intake_add_in(struct intake *intake, struct address_space *space, uint32_t account,
                   struct stack_memo *memo, const struct raw_sample *sample);
/* Whether the mappings on record may be out of date for the first `count` addresses. Each is
 * checked only once in an `epoch`, which is any number but 0. */
bool intake_looks_stale(const struct stack *stack, uint32_t count, struct process *process,
                        uint64_t epoch);
/* Stores the waiting samples whose rows have come; with `now`, the others too, cut short. */
void intake_retry(struct intake *intake, bool now);
