/* The BPF programs in the kernel, with their clocks and buffers. Everything is held by descriptors
 * of this process and nothing is pinned, so all of it goes when the process does, however it ends.
 * One thread at a time. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "daemon/engine/bpf/code_log.h"
#include "daemon/engine/bpf/events.h"

struct probe;

struct probe_options {
    struct settings settings; /* but for `pid_namespace` and `ring_bytes` */
    uint64_t period_ns;
};

/* Gets what has happened, in order of time. */
struct probe_listener {
    void (*event)(void *context, const struct event *event);
    void (*change)(void *context, const struct code_change *change);
    /* Comes before the thread's next event, and perhaps before its process's birth. */
    void (*samples_lost)(void *context, struct thread_id thread, uint32_t count);
    void *context;
};

struct probe_report {
    double fill;       /* how much of the ring was read, as a part of its size */
    bool changes_lost; /* mappings have gone unreported */
    struct counters counters;
};

/* Slow. Everything but samples is reported from here on. */
int probe_create(const struct probe_options *options, struct probe **probe, struct error *error);
/* Slow. */
void probe_destroy(struct probe *probe);

/* Each returns 0 or a negative errno. */
int probe_start_sampling(struct probe *probe);
int probe_add_member(struct probe *probe, pid_t pid);
int probe_set_cgroup(struct probe *probe, uint64_t id);

void probe_remove_member(struct probe *probe, pid_t pid);
void probe_stop_sampling(struct probe *probe);

struct probe_report probe_drain(struct probe *probe, const struct probe_listener *listener);
