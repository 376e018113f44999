/* The BPF engine: a perf clock on each CPU, and programs in the kernel that copy the registers and
 * the live stack of whichever covered thread it finds running. Nothing is placed in the target.
 * Once its programs are loaded, it relieves the roster. */
#pragma once

#include "daemon/engine/engine.h"

/* `takes_over` is for a recording that another engine has begun. The phase is ENGINE_LOADING. */
int bpf_engine_create(const struct engine_context *context, const char *reason, bool takes_over,
                      struct engine **engine, struct error *error);

/* Begins to load, as the first `attend` would. Returns 1 once the next `attend` will start the
 * sampling, 0 until then, or a negative errno with the engine's `error`. */
int bpf_engine_prepare(struct engine *engine);
