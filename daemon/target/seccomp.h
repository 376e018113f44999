/* Whether a thread's seccomp filters let the agent work. A filter may kill on a call that it does
 * not know, and cannot be read without CAP_SYS_ADMIN, so the only filters that pass are those that
 * this process has too: it can try the calls out in a child of its own. */
#pragma once

#include "daemon/target/procfs.h"

/* `requester` is the process that asked for the attach. */
bool seccomp_allows_agent(const struct procfs_status *thread, pid_t requester);
