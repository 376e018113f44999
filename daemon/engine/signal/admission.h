/* Whether the agent can be called in a process, on which thread, and if not, why. */
#pragma once

#include "daemon/engine/signal/link.h"
#include "daemon/target/transfer.h"

struct observation {
    struct procfs_status status;
    enum stop_effect effect;
    uint64_t blocked; /* with those that it waits for, which the kernel shows as open */
};

/* Also finds the agent's place. With `may_read_filters`, seccomp filters that are not known are
 * left for the first stop to judge. -EAGAIN if the process cannot be read just now. */
int admission_check(struct link *link, bool may_read_filters, struct procfs_status *status);
/* Takes a failure of that, of the agent or of ptrace. */
enum loss admission_explain(const struct link *link, int failure, struct error *error);

/* False if the thread has gone, or is stopped. */
bool admission_observe(const struct process *process, const struct thread *thread,
                       struct observation *seen);
/* Whether one of its first threads is in a wait that is no transfer and mostly short: for a page, a
 * lock in the kernel, the child of a vfork, or the holder. */
bool admission_is_held_up(const struct process *process);
/* The thread that a stop does least to, or 0 if each would be harmed. With `to_read_filters`, that
 * may be one whose seccomp filters are not known to be safe. */
pid_t admission_pick_thread(const struct link *link, bool to_read_filters);
