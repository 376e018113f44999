/* Finds the processes that run an executable, at a cost that does not grow with the machine's
 * number of processes: most looks are only at the pids given out lately. */
#pragma once

#include "daemon/target/procfs.h"

#define FINDER_LOOKS_REMEMBERED 4

/* Zeroed at first. */
struct finder {
    pid_t last_pids[FINDER_LOOKS_REMEMBERED]; /* at the latest looks, newest first */
    uint64_t searched_ns;                     /* when all processes were last looked at */
    bool saw_newborn;
};

/* Replaces the list's contents with such processes, perhaps not with all that were found before.
 * Left out are one that has only just started and, with `topmost`, a descendant of another. A
 * process also counts if its file has since been replaced, as by an upgrade. 0 or a negative errno.
 */
int finder_look(struct finder *finder, const char *executable, bool topmost, bool thorough,
                pid_list *pids);
