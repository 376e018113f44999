/* The heap hooks in one process, from their setup until their removal or an exec. They have calls
 * and shared memory of their own, so they work beside either engine. Collector thread only. */
#pragma once

#include "daemon/engine/signal/link.h"
#include "daemon/engine/signal/shared.h"
#include "daemon/heap/strays.h"
#include "daemon/heap/tally.h"

#define HOOKS_QUICK_TRIES 40

/* What the hooks of a recording share. */
struct hooks_context {
    struct tracer *tracer;
    struct intake *intake;
    struct tally tally;
    uint64_t interval_bytes; /* to sample at just now */
    /* What the reader is to be told. */
    uint64_t widest_interval_bytes, lost_count, lost_bytes;
    bool damaged;
};

enum hooks_phase {
    HOOKS_WAITING, /* for the agent, and for its session */
    HOOKS_GOING_IN,
    HOOKS_SAMPLING,
    HOOKS_COMING_OUT,
    HOOKS_RETIRING,
    HOOKS_ENDED,
};

struct early_free {
    uint64_t key, time_ns;
    bool unseen;
};

struct hooks {
    struct hooks_context *context;
    struct process *process;
    uint32_t owner; /* in the tally */
    enum hooks_phase phase;
    int failure; /* with `error`, if they ended without sampling */
    struct error error;
    bool has_sampled;

    struct loader loader;
    bool loader_found;
    struct allocator allocator;
    struct replacements replacements;
    struct strays strays;
    uint64_t search_ns;     /* when to search on */
    struct map old_threads; /* whose registers are yet to be seen: 1 + the scan of the last try */
    pid_t asked_tid;        /* the one that is stopping for that, or 0 */
    uint64_t ask_ns;        /* none is asked before */
    struct link link;
    struct shared shared;
    struct heap_shared *memory; /* the target can write to it */
    uint64_t session;
    bool out_of_reach, stopping;
    bool is_contained; /* in a PID namespace of its own */
    bool misses_frees; /* as of the last survey */
    bool misses_later_libraries;
    uint32_t tries, setbacks;
    uint64_t retry_ns, deadline_ns, survey_pause_ns, surveyed_cpu_ns;

    struct ring_reader readers[HEAP_RING_COUNT];
    ARRAY(struct early_free) early_frees; /* their allocations are in rings that were read before */
    uint64_t drained_ns, lost_count, lost_bytes, lost_frees;
    struct map threads; /* by the id that the target knows: the id here */
    size_t audit_cursor;
};

/* hooks.c */
struct hooks *hooks_create(struct hooks_context *context, struct process *process, uint32_t owner);
void hooks_destroy(struct hooks *hooks);
/* Returns how soon it wants the next call, or UINT64_MAX. */
uint64_t hooks_attend(struct hooks *hooks, uint64_t now_ns);
/* The program has a pointer to free that leads past the hooks. */
void hooks_take_stray(struct hooks *hooks);
/* Checks the live blocks, before they are read. Only in HOOKS_SAMPLING. */
void hooks_settle(struct hooks *hooks);
/* Takes the last events. hooks_attend then takes the hooks out, until HOOKS_ENDED. */
void hooks_stop(struct hooks *hooks);

/* hooks.c, for the steps below */
void hooks_request(struct hooks *hooks, struct agent_call call);
void hooks_try_later(struct hooks *hooks);
/* Takes a failure of the agent or of ptrace. */
void hooks_fail(struct hooks *hooks, int failure);
void hooks_end(struct hooks *hooks);

/* opening.c: the step of HOOKS_WAITING, and the end of its call */
void opening_begin(struct hooks *hooks);
void opening_over(struct hooks *hooks, const struct link_call *call);

/* patching.c: the steps of the next three phases */
void patching_go_in(struct hooks *hooks, uint64_t now_ns);
void patching_survey(struct hooks *hooks, uint64_t now_ns);
void patching_come_out(struct hooks *hooks);

/* events.c */
void events_drain(struct hooks *hooks);
/* Holds the tally against the agent's own list, so that a free without an event is no leak. */
void events_reconcile(struct hooks *hooks);

/* stray_registers.c */
void stray_registers_begin(struct hooks *hooks, uint64_t now_ns);
/* Returns whether it wants another call soon. */
bool stray_registers_attend(struct hooks *hooks);

/* audit.c: looks at some live blocks, for signs of having been freed past the hooks */
void audit_blocks(struct hooks *hooks);
