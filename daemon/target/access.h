/* Who may profile what: a user gets from profd only what the kernel would let that user trace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"

/* A client, as the kernel reports it. Plain data, so it may be copied. */
struct credentials {
    pid_t pid;
    uid_t uid;
    gid_t gid;
};

/* This process's own. */
struct credentials access_self(void);

/* Whether `who` may trace `pid`, and this process can. Otherwise -EPERM, or -ESRCH, with the real
 * cause and its remedy. Holds only until the process execs or changes its credentials. */
int access_check(const struct credentials *who, pid_t pid, struct error *error);
