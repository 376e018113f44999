/* Tells a target that gets no CPU from one that wants none, which a CPU profile cannot.
 *
 * While a recording has little CPU time, the scheduler's figure for its busiest thread is read now
 * and then, and the time in run queues is added to the recording's `queued_ns`. Collector thread
 * only. */
#pragma once

#include "daemon/recording/intake.h"

/* Start zeroed. */
struct queue_gauge {
    uint64_t next_ns;
    pid_t tid; /* that was read last, or 0 */
    uint64_t delay_ns;
};

void queue_gauge_tick(struct queue_gauge *gauge, struct intake *intake);
