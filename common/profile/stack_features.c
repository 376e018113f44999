#include "common/profile/stack_features.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/profile/metric.h"

/* Points each outermost call of a function at itself, and adds its weight to the function's. */
static int mark_outermost(struct stack_features *features, const struct call_tree *tree,
                          uint64_t *weights)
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
        features->nearest[walk.node] = walk.node;
        features->depths[node->function] = walk.depth;
        weights[node->function] += node->total;
    }
    return 0;
}

static bool tells_apart(const struct call_tree *tree, uint32_t index, const uint64_t *weights)
{
    const struct call_node *node = &tree->nodes.items[index];
    if (call_tree_function(tree, index)->kind == FUNCTION_SYNTHETIC)
        return metric_is_state(tree->profile, node->function);
    const struct call_node *child = &tree->nodes.items[node->first_child];
    return !node->first_child || child->function == node->function ||
           call_tree_function(tree, node->first_child)->kind != FUNCTION_NAMED ||
           child->total != weights[node->function] || child->total != weights[child->function];
}

int stack_features_init(struct stack_features *features, const struct call_tree *tree,
                        uint64_t min_weight)
{
    size_t function_count = tree->profile->functions.count + 1;
    features->nearest = calloc(tree->nodes.count, sizeof *features->nearest);
    features->depths = calloc(function_count, sizeof *features->depths);
    AUTO_FREE uint64_t *weights = calloc(function_count, sizeof *weights);
    if (!features->nearest || !features->depths || !weights ||
        mark_outermost(features, tree, weights) < 0)
        return -ENOMEM;
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        if (!features->nearest[i] || weights[node->function] < min_weight ||
            !tells_apart(tree, i, weights))
            features->nearest[i] = features->nearest[node->parent];
    }
    return 0;
}

void stack_features_deinit(struct stack_features *features)
{
    free(TAKE(features->nearest));
    free(TAKE(features->depths));
}
