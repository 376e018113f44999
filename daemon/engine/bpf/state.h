/* What the parts of the BPF engine share. */
#pragma once

#include "daemon/engine/bpf/census.h"
#include "daemon/engine/bpf/loader.h"
#include "daemon/engine/engine.h"
#include "daemon/target/cgroup.h"

/* Samples lost by a process whose birth was still in the ring when they were reported. */
struct early_loss {
    struct thread_id thread;
    uint32_t count;
    uint64_t reported_ns;
};

struct bpf_engine {
    struct engine engine;
    const struct engine_context *context;
    struct loader loader;
    struct census census;
    struct address_space *no_code; /* for a process whose mappings are unknown */
    bool fresh;                    /* CPU time counts only from when the programs are loaded */
    bool first;                    /* no engine was before it, so the recording begins then too */
    bool counting;                 /* from the first sample until the books are closed */
    bool unloading;
    bool left_out; /* of the processes that were there first, some found no room */
    uint32_t lost_others, lost_unowned; /* as last reported */
    uint32_t skipped, skipped_before;   /* the latter in earlier windows */
    ARRAY(struct early_loss) early_losses;
    uint64_t drained_ns, next_drain_ns;

    struct cgroup_place cgroup;
    uint64_t cgroup_id, cgroup_checked_ns;
};

static inline struct profile *bpf_engine_profile(const struct bpf_engine *self)
{
    return &self->context->intake->store->profile;
}

/* coverage.c */
/* Checks the scope, and says what the programs are to cover. */
int coverage_plan(struct bpf_engine *self, struct settings *settings, struct error *error);
/* Takes in the processes that are there already, and starts the sampling. */
int coverage_begin(struct bpf_engine *self);
/* Follows a cgroup that is removed and made again, as when its service restarts. */
void coverage_watch(struct bpf_engine *self, uint64_t now_ns);
/* Takes in a live process whose birth was not seen. NULL if it is gone, or memory is short. */
struct member *coverage_adopt(struct bpf_engine *self, pid_t pid);

/* listener.c */
/* Books and stores what the kernel has reported since the last call. */
struct probe_report listener_drain(struct bpf_engine *self);
