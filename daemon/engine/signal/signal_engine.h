/* The engine that samples from inside: an agent in each process, with a CPU timer for each thread
 * whose signal handler walks the stack. It needs no right but that to trace the target. */
#pragma once

#include "daemon/engine/engine.h"

int signal_engine_create(const struct engine_context *context, struct engine **engine,
                         struct error *error);
