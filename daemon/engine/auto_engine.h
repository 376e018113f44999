/* `--engine auto` where BPF is permitted: one engine that stands for the other two.
 *
 * It lets BPF take over from signals when those turn out unsafe or incomplete. Signals go on until
 * the programs are loaded; then, in one step, they are paused and drained, the books are brought up
 * to date, and BPF counts each thread from that reading on. If BPF cannot load, signals stay. */
#pragma once

#include "daemon/engine/engine.h"

/* With a `bpf_reason` it begins with BPF, and turns to signals only if that fails. */
int auto_engine_create(const struct engine_context *context, const char *bpf_reason,
                       struct engine **engine, struct error *error);
