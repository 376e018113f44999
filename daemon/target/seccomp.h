/* Whether a thread's seccomp filters let profd work in it. A filter may kill on a call that it does
 * not know, so none is taken on trust. With CAP_SYS_ADMIN filters are read. Without it, those pass
 * that this process has too: it can try the calls out in a child of its own. */
#pragma once

#include "daemon/target/procfs.h"

enum seccomp_calls {
    CALLS_OF_AGENT,
    CALLS_OF_HOOKS,  /* the agent's, and those of its heap hooks */
    CALLS_OF_MARKERS /* profd.h needs no agent */
};

struct seccomp_verdict {
    bool known;
    uint8_t forbidden; /* 0 if every call is allowed; otherwise see seccomp_forbidden_call */
    uint8_t calls;     /* the seccomp_calls that has the forbidden one */
};

/* `requester` is the process that asked for the attach. */
struct seccomp_verdict seccomp_try(enum seccomp_calls calls, const struct procfs_status *thread,
                                   pid_t requester);

bool seccomp_can_read(void);
/* For the tracer of a stopped thread. Nothing is known of one that has no filter. */
struct seccomp_verdict seccomp_read(enum seccomp_calls calls, pid_t tid);

static inline bool seccomp_allows(struct seccomp_verdict verdict)
{
    return verdict.known && !verdict.forbidden;
}

/* The name of a system call that the verdict forbids, or NULL. */
const char *seccomp_forbidden_call(struct seccomp_verdict verdict);
