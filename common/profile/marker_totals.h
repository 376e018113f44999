/* Markers by name, and stalls by thread. Both borrow the profile. */
#pragma once

#include "common/profile/call_tree.h"

struct marker_total {
    const struct profile_marker *longest; /* the first, if none has a length */
    uint64_t count, unfinished_count, total_ns;
    size_t first_backtrace, backtrace_count; /* in `backtraces`, the commonest first */
};

struct marker_backtrace {
    uint32_t name, node; /* a node of the tree */
    uint64_t count;
};

struct stall_total {
    uint32_t thread;
    size_t first, count; /* in `stalls`, the longest first */
    uint64_t total_ns, longest_ns;
};

struct marker_totals {
    ARRAY(struct marker_total) names; /* by total time, then by count */
    ARRAY(struct marker_backtrace) backtraces;
    ARRAY(struct stall_total) threads; /* all that have a heartbeat, the worst stall first */
    ARRAY(struct profile_marker) stalls;
};

/* The tree has its `node_map`. 0 or -ENOMEM; deinitialize in either case. */
int marker_totals_init(struct marker_totals *totals, const struct call_tree *tree);
void marker_totals_deinit(struct marker_totals *totals);

/* Its stack in such a tree, or 0. */
static inline uint32_t marker_stack(const struct call_tree *tree,
                                    const struct profile_marker *marker)
{
    return marker->node == PROFILE_NONE ? 0 : tree->node_map[marker->node];
}
