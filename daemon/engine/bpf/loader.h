/* Loads a probe, and later unloads it, on a thread of its own. Either takes tens of milliseconds,
 * for which the collector must not keep other targets waiting. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/engine/bpf/kernel_symbols.h"
#include "daemon/engine/bpf/probe.h"

/* Start it zeroed. While it is busy, the rest belongs to its thread. */
struct loader {
    struct probe_options options;
    struct probe *probe; /* NULL after a failure */
    struct kernel_symbols symbols;
    int failure;
    struct error error;

    pthread_t thread;
    bool has_thread;
    atomic_bool busy;
};

void loader_load(struct loader *loader);
void loader_unload(struct loader *loader);
/* Waits for the thread, and unloads what is left. */
void loader_deinit(struct loader *loader);
