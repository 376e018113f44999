/* The paths of a call tree that have the most self time.
 *
 * Paths that differ only in how often they go round a recursion count as one. Otherwise each depth
 * of one function would take a place of its own, and none would show what the function costs. */
#pragma once

#include "common/profile/call_tree.h"

#define HOT_PATHS 3

struct hot_path {
    uint32_t node;  /* the heaviest of those that count as one */
    uint32_t count; /* how many they are */
    uint64_t self;  /* of them all */
};

/* The heaviest first. */
struct hot_paths {
    struct hot_path rows[HOT_PATHS];
    size_t count;
};

/* Leaves out [unsampled]. `tree` is not by thread. 0 or -ENOMEM. */
int hot_paths_find(struct hot_paths *paths, const struct call_tree *tree);
