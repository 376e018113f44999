/* Judges from the books whether the signal engine is missing time that BPF would see.
 *
 * Every new thread goes unsampled for a few ticks, so some shortfall is normal, and a program that
 * starts a pool of threads must not look like one that starts a thread for each job. */
#pragma once

#include "daemon/recording/roster.h"

/* What the books say at one time. All but `live_threads` count from the recording's start. */
struct shortfall_reading {
    uint64_t time_ns, period_ns;
    uint64_t kernel_ns, sampled_ns;
    uint64_t denied_ns;  /* no engine may sample it */
    uint64_t brief_ns;   /* of threads and processes that ended without a sample */
    uint64_t barred_ns;  /* with a definite reason that does not pass by itself, */
    enum loss barred_by; /* and the largest of those */
    uint32_t processes;
    uint32_t sampled_exits; /* threads that have ended after a sample */
    uint32_t live_threads;  /* that have run */
};

/* Zeroed at first. */
struct shortfall {
    bool started;
    struct shortfall_reading last, window; /* the latter from when the window opened */
    uint32_t brief_rises;                  /* in the window */
    int64_t excess_ns;                     /* missed beyond the usual part, lately */
};

struct shortfall_reading shortfall_read(const struct roster *roster, uint64_t now_ns);

/* Why BPF should take over, or NULL. */
const char *shortfall_judge(struct shortfall *shortfall, const struct shortfall_reading *reading);
