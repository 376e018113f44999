#include "common/profile/stack_features.h"

#include <errno.h>
#include <fnmatch.h>

#include "common/base/cleanup.h"
#include "common/profile/metric.h"

/* The nearest call that counts, from a node outwards. */
struct link {
    uint32_t function; /* PROFILE_NONE if there is none */
    uint32_t outer;    /* its caller's node */
};

/* Marks each outermost call of a function, and adds its weight to the function's. */
static int mark_outermost(struct stack_features *features, const struct call_tree *tree,
                          struct link *links, uint64_t *weights)
{
    AUTO_FREE uint32_t *open = calloc(tree->profile->functions.count + 1, sizeof *open);
    if (!open)
        return -ENOMEM;
    const struct call_node *nodes = tree->nodes.items;
    uint32_t last = 0;
    for (struct call_walk walk = {0}; call_tree_next(tree, &walk, true); last = walk.node) {
        const struct call_node *node = &nodes[walk.node];
        for (; last != node->parent; last = nodes[last].parent)
            open[nodes[last].function]--;
        if (open[node->function]++)
            continue;
        links[walk.node].outer = walk.node;
        features->depths[node->function] = walk.depth;
        weights[node->function] += node->total;
    }
    return 0;
}

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* Whatever a thread or a program does, it does under these. */
static bool is_starter(const char *name)
{
    static const char *const patterns[] = {"_start",
                                           "__libc_start_*",
                                           "libc_start_main_stage2",
                                           "main",
                                           "clone",
                                           "clone3",
                                           "__clone*",
                                           "start",
                                           "start_thread",
                                           "thread_start",
                                           "execute_native_thread_routine",
                                           "std::thread::*",
                                           "std::__invoke*",
                                           "std::__1::__thread_*",
                                           "runtime.goexit",
                                           "runtime.main",
                                           "main.main",
                                           "std::rt::*",
                                           "std::panic*::catch_unwind*",
                                           "std::panicking::try*",
                                           "__rust_try",
                                           "*std::sys::*thread_start",
                                           "*::__rust_begin_short_backtrace",
                                           "*core::ops::function::Fn*"};
    return matches_any(name, patterns, LENGTH(patterns));
}

/* Without their debug files, these libraries have no names for the starters of their own. */
static bool is_nameless_runtime(const char *name)
{
    static const char *const patterns[] = {"libc.so*+0x*", "libc-*.so+0x*", "libpthread*+0x*",
                                           "ld-musl-*+0x*", "libstdc++.so*+0x*"};
    return matches_any(name, patterns, LENGTH(patterns));
}

static void find_starters(const struct call_tree *tree, const uint64_t *weights,
                          uint64_t min_weight, bool *starters)
{
    for (uint32_t i = 0; i < tree->profile->functions.count; i++)
        starters[i] =
            weights[i] >= min_weight && is_starter(profile_function_name(tree->profile, i));
    bool descend = true;
    for (struct call_walk walk = {0}; call_tree_next(tree, &walk, descend);) {
        uint32_t function = tree->nodes.items[walk.node].function;
        starters[function] |=
            weights[function] >= min_weight && is_nameless_runtime(call_tree_name(tree, walk.node));
        descend = starters[function];
    }
}

static bool tells_apart(const struct call_tree *tree, uint32_t index, const uint64_t *weights,
                        const bool *starters)
{
    const struct call_node *node = &tree->nodes.items[index];
    if (call_tree_function(tree, index)->kind == FUNCTION_SYNTHETIC)
        return metric_is_state(tree->profile, node->function);
    if (starters[node->function])
        return false;
    const struct call_node *child = &tree->nodes.items[node->first_child];
    return !node->first_child || child->function == node->function || starters[child->function] ||
           call_tree_function(tree, node->first_child)->kind != FUNCTION_NAMED ||
           child->total != weights[node->function] || child->total != weights[child->function];
}

static int add_list(struct stack_features *features, const struct link *links, uint32_t node,
                    struct link link)
{
    if (ARRAY_RESERVE(&features->lists, features->lists.count + STACK_FEATURES_MAX + 1) < 0)
        return -ENOMEM;
    features->starts[node] = features->lists.count;
    for (int left = STACK_FEATURES_MAX; link.function != PROFILE_NONE && left--;
         link = links[link.outer])
        features->lists.items[features->lists.count++] = link.function;
    features->lists.items[features->lists.count++] = PROFILE_NONE;
    return 0;
}

int stack_features_init(struct stack_features *features, const struct tracks *tracks,
                        uint64_t min_weight)
{
    const struct call_tree *tree = &tracks->tree;
    size_t function_count = tree->profile->functions.count + 1;
    *features = (struct stack_features){.starts = calloc(tree->nodes.count, sizeof(size_t)),
                                        .depths = calloc(function_count, sizeof(uint32_t))};
    AUTO_FREE struct link *links = calloc(tree->nodes.count, sizeof *links);
    AUTO_FREE bool *starters = calloc(function_count, sizeof *starters);
    uint64_t *weights = features->weights = calloc(function_count, sizeof *weights);
    if (!features->starts || !features->depths || !links || !starters || !weights ||
        mark_outermost(features, tree, links, weights) < 0)
        return -ENOMEM;
    ARRAY_EACH (event, &tracks->timeline.events)
        features->starts[event->node] |= event->time_ns != TIMELINE_UNTIMED;
    find_starters(tree, weights, min_weight, starters);

    links[0].function = PROFILE_NONE;
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        bool counts = links[i].outer && weights[node->function] >= min_weight &&
                      tells_apart(tree, i, weights, starters);
        links[i] = counts ? (struct link){node->function, node->parent} : links[node->parent];
        /* Work that was inlined into main has no other name. */
        bool alone = starters[node->function] && links[i].function == PROFILE_NONE;
        if (features->starts[i] &&
            add_list(features, links, i, alone ? (struct link){node->function} : links[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}

void stack_features_deinit(struct stack_features *features)
{
    ARRAY_FREE(&features->lists);
    free(TAKE(features->starts));
    free(TAKE(features->depths));
    free(TAKE(features->weights));
}
