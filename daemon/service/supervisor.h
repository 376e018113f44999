/* Dealings with systemd. Each does nothing, or the plain thing, in a process that it has not
 * started; libsystemd is loaded only in one that it has. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* Zeroed without a supervisor. */
struct supervisor {
    int (*notify)(int unset_environment, const char *state);
    uint64_t watchdog_ns; /* 0 without a watchdog */
    int socket_fd;        /* the listening socket that was passed, or 0 */
};

int supervisor_init(struct supervisor *supervisor, struct error *error);

/* `state` is as for sd_notify. */
void supervisor_tell(const struct supervisor *supervisor, const char *state);

/* command_say, which the journal files as a warning. */
void supervisor_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
