#include "common/profile/callers.h"

#include <errno.h>

#include "common/base/cleanup.h"

/* A stack on its way outwards. */
struct climber {
    uint64_t weight;
    uint32_t call;   /* where it stands in the call tree */
    uint32_t caller; /* and in the inverted one */
};

struct climb {
    const struct call_tree *tree;
    struct call_tree *callers;
    ARRAY(struct climber) climbers;
    struct map level; /* the inverted nodes of the present depth */
};

static int seed(struct climb *climb, uint32_t function)
{
    const struct call_node *nodes = climb->tree->nodes.items;
    bool descend = true;
    for (struct call_walk walk = {0}; call_tree_next(climb->tree, &walk, descend);) {
        const struct call_node *node = &nodes[walk.node];
        descend = node->function != function;
        uint64_t weight = function == PROFILE_NONE ? node->self : descend ? 0 : node->total;
        if (weight && ARRAY_PUSH(&climb->climbers, (struct climber){weight, walk.node}) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Files every climber under the function at which it stands. */
static int add_level(struct climb *climb)
{
    map_deinit(&climb->level);
    ARRAY_EACH (climber, &climb->climbers) {
        const struct call_node *call = &climb->tree->nodes.items[climber->call];
        uint64_t key = map_key(climber->caller, call->function);
        uint32_t node = map_get(&climb->level, key);
        if (node == MAP_ABSENT) {
            node = call_tree_add(climb->callers, climber->caller, call->function);
            if (!node || map_put(&climb->level, key, node) < 0)
                return -ENOMEM;
        }
        climb->callers->nodes.items[node].total += climber->weight;
        if (!climber->caller)
            climb->callers->nodes.items[node].self += call->self;
        climber->caller = node;
        climber->call = call->parent;
    }
    return 0;
}

static void drop_finished(struct climb *climb, uint64_t min_weight)
{
    ARRAY_KEEP(climber, &climb->climbers,
               climber->call && climb->callers->nodes.items[climber->caller].total >= min_weight);
}

int callers_init(struct call_tree *callers, const struct call_tree *tree,
                 struct callers_options options)
{
    *callers = (struct call_tree){tree->profile};
    struct climb climb = {tree, callers};
    struct call_node root = {.total = tree->nodes.items[0].total};
    int result = ARRAY_PUSH(&callers->nodes, root) ?: seed(&climb, options.function);
    for (uint32_t depth = 0; !result && climb.climbers.count && depth < options.max_depth;
         depth++) {
        result = add_level(&climb);
        drop_finished(&climb, options.min_weight);
    }
    ARRAY_FREE(&climb.climbers);
    map_deinit(&climb.level);
    if (result < 0)
        call_tree_deinit(callers);
    return result;
}
