/* The daemon: a profiler behind the control socket. docs/protocol.md says what it answers. */
#pragma once

#include <stdint.h>

#include "daemon/server/listener.h"
#include "daemon/service/continuous.h"
#include "daemon/service/supervisor.h"

struct server_options {
    struct endpoint endpoint;
    struct audience audience;
    size_t memory_bytes;           /* cap on the recordings; unsent snapshots get as much again */
    const char *const *debug_dirs; /* NULL-terminated */
    uint64_t timeout_ns;           /* for the rest of a request, and for a client to read on */
    int signal_fd;                 /* each signal ends the server, but SIGHUP reloads a config */
    /* A first client, or -1. With one, the server ends with its last client, unless a process has
     * been attached by then. */
    int starter_fd;
    struct continuous_options continuous; /* its path may be NULL */
    struct supervisor supervisor;
};

/* Serves until told to end, then detaches from every target. SIGCHLD must be blocked and SIGPIPE
 * ignored. The socket of a client that waits for the end is left for the exit to close. */
int server_run(const struct server_options *options, struct error *error);
