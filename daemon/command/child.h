/* The command of `profd run`, for which profd stands in towards whoever started it: profd passes
 * signals on to it, stops when it stops, and ends as it ended. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "common/base/error.h"
#include "daemon/command/entry_gate.h"
#include "daemon/command/witness.h"

#define CHILD_CANNOT_EXECUTE 126
#define CHILD_NOT_FOUND 127

struct child {
    pid_t pid;
    const char *name;
    int gate;                /* a byte lets it exec; back comes the exec's errno, or nothing */
    struct entry_gate entry; /* if it is watched, child_exec closes it */
    struct witness witness;
    int signals;
    pthread_t forwarder;
    pthread_mutex_t forwarding;
    bool has_forwarder, forwarded_stop;
};

/* Forks it, with this process's signal state, limits and descriptors as they are now, and holds it
 * before its exec. Call it before there are threads. Blocks every signal for good. */
int child_fork(struct child *child, char **command, struct error *error);

/* Lets it exec, and returns once it has, or with the exec's failure. This process then drops the
 * descriptors that it inherited, but for stderr, so that only the command keeps them open. */
int child_exec(struct child *child, struct error *error);

/* Waits until it has ended, and leaves it a zombie. */
void child_wait(struct child *child);

/* Returns its wait status. */
int child_reap(struct child *child);

/* The exit status for a wait status. If that stands for a signal, dies of the signal instead. */
int child_mirror_end(int status);
