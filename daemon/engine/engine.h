/* An engine takes samples from a roster's processes and delivers them to an intake. It tells the
 * books why time was missed, through each thread's `loss`. Collector thread only. */
#pragma once

#include "common/protocol/sampling.h"
#include "common/protocol/scope.h"
#include "daemon/recording/cut.h"
#include "daemon/recording/intake.h"
#include "daemon/recording/roster.h"
#include "daemon/target/tracer.h"

/* All of it outlives the engine. */
struct engine_context {
    struct sampling sampling;
    struct roster *roster;
    struct intake *intake;
    struct tracer *tracer;
    struct scope scope; /* unless that is a process, the roster is empty */
    bool from_birth;
    struct markers *markers; /* has the labels that samples are stamped with */
};

enum engine_phase {
    ENGINE_STARTING,
    ENGINE_LOADING, /* as starting, but sure to end, and so worth any wait */
    ENGINE_FAILED,
    ENGINE_RUNNING,
    ENGINE_STOPPING,
    ENGINE_STOPPED
};

struct engine {
    const struct engine_operations *operations;
    enum engine_phase phase;
    int failure; /* with `error`, in ENGINE_FAILED; the engine is still to be stopped */
    struct error error;
    char name[32];         /* for the user, as "signal (SIGPROF)" */
    char reason[160];      /* why this one */
    const char *misgiving; /* why another engine would be safer or more complete; may be NULL */
    bool outlived;         /* with the roster relieved: all its processes have gone */
};

struct engine_operations {
    /* Delivers the samples taken so far, and lets go of threads and processes that have ended. */
    void (*drain)(struct engine *engine);
    /* Does whatever else is due. Called each time that the collector wakes. Returns how soon it
     * wants the next call, or UINT64_MAX to leave that to the ticks. */
    uint64_t (*attend)(struct engine *engine, uint64_t now_ns);
    /* Takes no more samples. `attend` then cleans up, until the phase is ENGINE_STOPPED. */
    void (*stop)(struct engine *engine);
    /* Safe in any phase. */
    void (*destroy)(struct engine *engine);
    /* Only of an engine that relieves the roster: after a drain, brings the books up to date. */
    void (*settle)(struct engine *engine);
    /* Translates the ids that it keeps, when a window ends; see cut.h. May be NULL. */
    void (*cut)(struct engine *engine, struct cut *cut);
    /* Whether the next drain, and the `attend` after it, can be put off. If so, it has set each
     * process's `undrained_ns`. May be NULL. */
    bool (*glance)(struct engine *engine, uint64_t now_ns);
};

/* Picks an engine and checks that it can sample the roster's target. Nothing is done to the
 * target before the first `attend`. */
int engine_create(const struct engine_context *context, struct engine **engine,
                  struct error *error);

/* Whether such a recording would begin with BPF, whatever its target. */
bool engine_begins_with_bpf(const struct sampling *sampling);
/* Fails if the options call for BPF, and this process may not use it. */
int engine_check(const struct sampling *sampling, struct error *error);
