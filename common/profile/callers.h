/* The call tree turned over: a function, its callers, their callers. */
#pragma once

#include "common/profile/call_tree.h"

struct callers_options {
    /* PROFILE_NONE: every function is at the top, with its self time. Otherwise only this one is,
     * with its total time, reached through its outermost call in each stack. */
    uint32_t function;
    /* A whole inverted tree can be quadratic in size, so callers are worked out only so far. */
    uint64_t min_weight;
    uint32_t max_depth;
};

/* In `callers`, a node's total is the time that came by way of that chain of callers, and `self`
 * is set at the top level only. `tree` is not by thread. 0 or -ENOMEM. */
int callers_init(struct call_tree *callers, const struct call_tree *tree,
                 struct callers_options options);
