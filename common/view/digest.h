/* The few facts about a profile that its summary shows. */
#pragma once

#include "common/profile/hot_paths.h"
#include "common/profile/ledger.h"
#include "common/profile/totals.h"
#include "common/view/threads.h"

#define DIGEST_FUNCTIONS 7

struct digest {
    struct call_tree tree;
    bool borrows_tree;
    struct ledger ledger;
    struct thread_totals threads;
    uint64_t whole;
    uint64_t stacks, named; /* the weight that has a stack, and whose innermost frame has a name */
    uint32_t stripped_module; /* the file that lacks the most names, or PROFILE_NONE if few do */
    uint64_t stripped;        /* the weight whose innermost frame is a nameless one there */
    double cores;             /* 0 without the kernel's figures */
    bool mostly_idle, starved, children_busy;

    /* By wall time, threads that only stand by would bury those that work. They are then left out
     * of `whole`, the tree, the functions and the paths, but not of `threads`. */
    size_t idle_count;
    struct profile working; /* borrows all but its nodes */

    /* `by_total` leaves out functions that only pass their time on to one callee, such as _start.
     */
    struct total by_self[DIGEST_FUNCTIONS], by_total[DIGEST_FUNCTIONS];
    size_t self_count, total_count;
    struct hot_paths paths;
};

/* `known` is the profile's plain tree, which it may borrow, or one without nodes.
 * 0 or -ENOMEM; deinitialize in either case. */
int digest_init(struct digest *digest, const struct profile *profile,
                const struct call_tree *known);
void digest_deinit(struct digest *digest);
