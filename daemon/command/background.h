/* Starts a daemon in the background. */
#pragma once

#include "common/protocol/client.h"
#include "common/symbols/debug_dirs.h"

/* Returns the daemon's first client. If the daemon cannot start, the first reply says why:
 * -EADDRINUSE if another was quicker. Unless a process gets attached, it ends with its last
 * client. It keeps none of the caller's descriptors, nor its session or working directory. */
int background_start(const char *socket, uint64_t memory_bytes, const struct debug_dirs *debug_dirs,
                     struct client **client, struct error *error);
