/* The profiler's targets. Collector thread only. */
#pragma once

#include "daemon/profiler/collector.h"
#include "daemon/profiler/snapshot_names.h"

struct target {
    struct target_info info;
    struct credentials owner;
    int dir;
    bool is_new;                /* its first attach is not over */
    const struct task *changer; /* the job that is changing it; others wait their turn */
};

struct profiler {
    struct collector collector;
    ARRAY(struct target) targets;
    uint32_t last_id;
    struct naming_options naming;
    atomic_bool hurry;
};

struct target *targets_find(struct profiler *profiler, uint32_t id);
/* The failure for an id that is not found. */
int targets_missing(struct error *error);
/* A target's newest recording, or the one with `uid`. */
struct recording *targets_find_recording(struct profiler *profiler, uint32_t target,
                                         const char *uid);
void targets_update_state(struct profiler *profiler, struct target *target);
void targets_remove(struct profiler *profiler, struct target *target);
