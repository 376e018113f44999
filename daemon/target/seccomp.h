/* Whether a thread's seccomp filters let the agent work. A filter may kill on a call that it does
 * not know, so none is taken on trust. With CAP_SYS_ADMIN filters are read. Without it, those pass
 * that this process has too: it can try the calls out in a child of its own. */
#pragma once

#include "daemon/target/procfs.h"

struct seccomp_verdict {
    bool known;
    uint8_t forbidden; /* 0 if every call is allowed; otherwise see seccomp_forbidden_call */
};

/* `requester` is the process that asked for the attach. */
struct seccomp_verdict seccomp_try(const struct procfs_status *thread, pid_t requester);

bool seccomp_can_read(void);
/* For the tracer of a stopped thread. Nothing is known of one that has no filter. */
struct seccomp_verdict seccomp_read(pid_t tid);

static inline bool seccomp_allows(struct seccomp_verdict verdict)
{
    return verdict.known && !verdict.forbidden;
}

/* The name of a system call that the verdict forbids, or NULL. */
const char *seccomp_forbidden_call(struct seccomp_verdict verdict);

/* The same three for the calls of profd.h, which needs no agent. */
struct seccomp_verdict seccomp_try_markers(const struct procfs_status *thread, pid_t requester);
struct seccomp_verdict seccomp_read_markers(pid_t tid);
const char *seccomp_forbidden_marker_call(struct seccomp_verdict verdict);
