/* One recording, from its first sample to its closed ledger. Collector thread only. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/heap/heap.h"
#include "daemon/profiler/profiler.h"
#include "daemon/recording/memory_gauge.h"
#include "daemon/recording/queue_gauge.h"
#include "daemon/wall/watcher.h"

enum recording_phase {
    RECORDING_RUNNING,
    RECORDING_CLOSING,
    RECORDING_CLOSED
};

struct recording {
    char uid[PROFILER_UID_BYTES];
    uint32_t target;
    enum recording_phase phase;
    bool outlived; /* it ended because its processes did */
    bool kept;     /* it runs for months, so it saves on wake-ups and readings */
    struct store store;
    struct books books;
    struct heap *heap; /* NULL without --heap */
    struct markers *markers;
    /* Until it is closed. */
    struct roster roster;
    struct intake intake;
    struct engine_context engine_context;
    struct engine *engine;
    struct watcher *watcher; /* in wall mode, while it runs */
    struct memory_gauge gauge;
    struct queue_gauge queue;
    uint64_t start_ns, next_tick_ns, closing_ns;
    uint64_t ticked_ns; /* when a tick last did more than glance */
    bool at_rest;       /* nothing has asked to be attended before the next tick */
};

struct recording_services {
    struct module_cache *modules;
    struct tracer *tracer;
    size_t sample_limit;
};

/* Sampling begins with the first recording_attend. */
int recording_create(const struct recording_services *services,
                     const struct attach_request *request, struct recording **recording,
                     struct error *error);
void recording_destroy(struct recording *recording);

/* Does what is due. Returns how soon it wants to be called again; UINT64_MAX once closed. */
uint64_t recording_attend(struct recording *recording);
/* Brings the tree and the books up to the present. */
void recording_settle(struct recording *recording);
/* Ends sampling now. recording_attend then goes on until the recording is closed. */
void recording_stop(struct recording *recording);

size_t recording_bytes(const struct recording *recording);
void recording_set_room(struct recording *recording, enum store_room room);

/* A copy with its ledger, unnamed, and without the stacks unless `stacks`. 0 or -ENOMEM. */
int recording_copy(struct recording *recording, bool stacks, struct profile *copy);

/* Begins the next window. `window` is the recording's copy, taken just now, when no sample was
 * waiting in the intake. After -ENOMEM the recording is as it was. */
int recording_cut(struct recording *recording, const struct profile *window);
