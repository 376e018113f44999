/* Where the agent is in a process, or where it can go. */
#pragma once

#include "daemon/engine/signal/hijack.h"

enum placement_state {
    PLACEMENT_NONE,  /* `base` is a free address */
    PLACEMENT_BLANK, /* the mapping is there, without its code */
    PLACEMENT_LOADED,
};

struct placement {
    enum placement_state state;
    uint64_t base;
    uint64_t other_evict;   /* the evict function of the other build's agent that is active, or 0 */
    uint64_t clock_gettime; /* the target's, in its vDSO, or 0 */
};

int placement_survey(struct process *process, struct placement *placement);

/* Finds spare executable bytes for the first stub. -ENOSPC if there are none. */
int placement_find_padding(const struct process *process, pid_t tid, struct errand *errand);

/* Writes the code into a blank mapping. */
int placement_load(struct placement *placement, const struct stopped_thread *thread);

void placement_forbid_syscalls(const struct process *process, const struct placement *placement);
uint64_t placement_entry(const struct placement *placement);
bool placement_read_notice(const struct process *process, const struct placement *placement,
                           struct agent_notice *notice);
