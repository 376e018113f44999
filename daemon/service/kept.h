/* One service of a keeper: its targets, which come and go, and its open window. Only for the holder
 * of the keeper's lock. */
#pragma once

#include "daemon/service/finder.h"
#include "daemon/service/keeper.h"
#include "daemon/service/settings.h"

struct instance {
    uint32_t target;
    pid_t pid;  /* 0 for a cgroup */
    bool ended; /* its recording waits for the window's end */
};

/* Zeroed to begin with, but for its plan and profiler. */
struct kept {
    struct service_plan plan;
    struct profiler *profiler;
    ARRAY(struct instance) instances;
    struct finder finder;
    uint64_t changed_ns, next_look_ns;
    uint64_t refusal_ns; /* the pause after the last look, if that was refused */
    uint64_t windows_saved, windows_lost;
    struct error absence;      /* why something is not sampled; empty if all is */
    struct error save_failure; /* of the last window */
};

/* Attaches what has appeared, if a look is due. */
void kept_look(struct kept *kept);

/* Returns whether the window should close: all its targets have ended, or too many to hold. */
bool kept_notice_exits(struct kept *kept);

/* The open window of all its targets. With `closes`, the next one begins, and targets that have
 * ended are let go. -ENODATA if there is no target. */
int kept_read(struct kept *kept, bool closes, struct profile *profile, struct error *error);

/* Ends all sampling, so that the window can be closed for the last time. */
void kept_stop(struct kept *kept);
void kept_deinit(struct kept *kept);

struct service_status kept_status(const struct kept *kept);
