/* Adds up the windows of a history between two times of the system's clock. */
#pragma once

#include "common/history/windows.h"
#include "common/profile/profile.h"

/* A window that the daemon has yet to close. Its title is its service. */
typedef ARRAY(struct profile) open_windows;

struct history_range {
    const char *directory;
    const char *service;    /* NULL for all */
    uint64_t since_unix_ns; /* 0 for the start of the history */
    uint64_t until_unix_ns; /* UINT64_MAX for the present */
    uint64_t asked_unix_ns; /* the present, as it was before the open windows were taken */
    struct windows *listed; /* used up in place of a scan of the directory; may be NULL */
};

/* The result covers just the range, as if it had been recorded alone, and its notes tell of gaps
 * and of files that could not be read. A process that several services hold counts once. Take
 * `open` first: one that has closed since is then read from its file. Its profiles are used up.
 * `held_ns`, unless NULL, gets how much of the range is held, of the service that has most.
 * -ENOENT for an unknown service, and -ENODATA if nothing of the range is held. */
int history_read(const struct history_range *range, open_windows *open, struct profile *profile,
                 uint64_t *held_ns, struct error *error);

void open_windows_deinit(open_windows *open);
