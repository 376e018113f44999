/* Calls by function: the tree that views and exports show.
 *
 * A profile's nodes tell threads and addresses apart. Here they are merged, and inlined functions
 * become nodes like any other. A tree borrows its profile. Nothing here recurses. */
#pragma once

#include "common/profile/profile.h"

/* Node 0 is the root, which holds the whole. As a link, 0 means none. */
struct call_node {
    uint32_t parent;
    uint32_t function; /* see function_groups; a thread, for the root's children if `by_thread` */
    uint32_t first_child, next_sibling;
    uint64_t self, total;
};

struct call_tree_options {
    bool by_thread; /* the root's children are the threads */
    bool by_name;   /* functions of one name are one, whatever their module */
    bool keep_map;  /* fill `node_map` */
};

struct call_tree {
    const struct profile *profile;
    ARRAY(struct call_node) nodes; /* a parent precedes its children */
    bool by_thread;
    uint32_t *node_map; /* for each node of the profile, the one here */
};

enum call_order {
    CALLS_BY_TOTAL, /* largest first, then by name */
    CALLS_BY_SELF,
    CALLS_BY_NAME,
};

/* For each function, the first that a reader would take for the same: equal in name, kind and,
 * unless `by_name`, module. Overloads and inlined copies fall together so. To be freed; NULL when
 * memory is short. */
uint32_t *function_groups(const struct profile *profile, bool by_name);

/* 0 or -ENOMEM. */
int call_tree_init(struct call_tree *tree, const struct profile *profile,
                   struct call_tree_options options);
void call_tree_deinit(struct call_tree *tree);

/* Adds a child without looking for an equal one. Its index, or 0 when memory is short. */
uint32_t call_tree_add(struct call_tree *tree, uint32_t parent, uint32_t function);

void call_tree_sort_children(struct call_tree *tree, uint32_t node, enum call_order order);

/* The child with the largest total, or 0. */
uint32_t call_tree_heaviest_child(const struct call_tree *tree, uint32_t node);

/* A walk in which each node precedes its descendants. Start zeroed: at the root. */
struct call_walk {
    uint32_t node;
    uint32_t depth; /* 1 for the root's children */
};

/* Moves on, into the node's children if `descend`. False at the end. */
static inline bool call_tree_next(const struct call_tree *tree, struct call_walk *walk,
                                  bool descend)
{
    const struct call_node *nodes = tree->nodes.items;
    if (descend && nodes[walk->node].first_child) {
        walk->node = nodes[walk->node].first_child;
        walk->depth++;
        return true;
    }
    for (; walk->node && !nodes[walk->node].next_sibling; walk->depth--)
        walk->node = nodes[walk->node].parent;
    walk->node = nodes[walk->node].next_sibling;
    return walk->node != 0;
}

static inline bool call_tree_is_thread(const struct call_tree *tree, uint32_t node)
{
    return tree->by_thread && tree->nodes.items[node].parent == 0;
}

/* Of a node that is neither the root nor a thread. */
static inline const struct profile_function *call_tree_function(const struct call_tree *tree,
                                                                uint32_t node)
{
    return &tree->profile->functions.items[tree->nodes.items[node].function];
}

/* The name of the node's function or thread. */
const char *call_tree_name(const struct call_tree *tree, uint32_t node);
