/* Answers systemd's watchdog, but only while both the event loop and the collector make progress.
 * On the event loop's thread. */
#pragma once

#include "daemon/profiler/profiler.h"
#include "daemon/server/workers.h"
#include "daemon/service/supervisor.h"

/* Zeroed, but for the first three fields. */
struct watchdog {
    const struct supervisor *supervisor;
    struct profiler *profiler;
    struct workers *workers;
    struct event *timer;
    struct work job;
};

/* Returns whether it runs, or is not wanted. */
bool watchdog_start(struct watchdog *watchdog, struct event_base *base);
/* The workers must have been destroyed. */
void watchdog_deinit(struct watchdog *watchdog);
