/* The functions by which stacks can be told apart, as a short chain for each node of a call tree.
 *
 * A chain has each function once, innermost first. It leaves out those that weigh too little, those
 * that stand for no code, and those that only ever appear with a named callee. */
#pragma once

#include "common/profile/call_tree.h"

#define STACK_FEATURES_MAX 128 /* of a chain, to be looked at */

struct stack_features {
    /* For each node, the nearest one that counts, from itself outwards; 0 if there is none. */
    uint32_t *nearest;
    uint32_t *depths; /* for each function, where it was last seen */
};

/* 0 or -ENOMEM; deinitialize in either case. */
int stack_features_init(struct stack_features *features, const struct call_tree *tree,
                        uint64_t min_weight);
void stack_features_deinit(struct stack_features *features);
