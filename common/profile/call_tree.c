#include "common/profile/call_tree.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/profile/limits.h"

uint32_t *function_groups(const struct profile *profile, bool by_name)
{
    AUTO_FREE uint32_t *groups = calloc(profile->functions.count + 1, sizeof *groups);
    AUTO(map_deinit) struct map index = {0};
    if (!groups || map_reserve(&index, profile->functions.count) < 0)
        return NULL;
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        /* By its path, since a file can be loaded twice, or in two builds. */
        uint32_t place = by_name || function->module == PROFILE_NONE
                             ? 0
                             : profile->modules.items[function->module].path;
        uint64_t key = map_key(function->name, place << 2 | function->kind);
        groups[i] = map_get(&index, key);
        if (groups[i] == MAP_ABSENT && map_put(&index, key, groups[i] = i) < 0)
            return NULL;
    }
    return TAKE(groups);
}

uint32_t call_tree_add(struct call_tree *tree, uint32_t parent, uint32_t function)
{
    uint32_t node = (uint32_t)tree->nodes.count;
    if (node >= PROFILE_MAX_ROWS ||
        ARRAY_PUSH(&tree->nodes, (struct call_node){parent, function}) < 0)
        return 0;
    /* Second in line, so that the first child stays first. */
    struct call_node *nodes = tree->nodes.items;
    uint32_t first = nodes[parent].first_child;
    uint32_t *link = first ? &nodes[first].next_sibling : &nodes[parent].first_child;
    nodes[node].next_sibling = *link;
    return *link = node;
}

/* As in the profile, the index leaves out every first child. */
static inline uint32_t intern(struct call_tree *tree, struct map *index, uint32_t parent,
                              uint32_t function)
{
    uint32_t node = tree->nodes.items[parent].first_child;
    if (!node)
        return call_tree_add(tree, parent, function);
    if (tree->nodes.items[node].function == function)
        return node;
    node = map_get(index, map_key(parent, function));
    if (node != MAP_ABSENT)
        return node;
    node = call_tree_add(tree, parent, function);
    return node && map_put(index, map_key(parent, function), node) == 0 ? node : 0;
}

static int add_nodes(struct call_tree *tree, const uint32_t *groups, bool weightless)
{
    const struct profile *profile = tree->profile;
    AUTO(map_deinit) struct map index = {0};
    for (size_t i = 0; i < profile->nodes.count; i++) {
        const struct profile_node *source = &profile->nodes.items[i];
        if (!source->total_ns && !weightless)
            continue;
        uint32_t functions[LIMIT_INLINE_DEPTH + 1], count = 0;
        for (uint32_t frame = source->frame; frame != PROFILE_NONE && count < LIMIT_INLINE_DEPTH;
             frame = profile->frames.items[frame].inlined_into)
            functions[count++] = groups[profile->frames.items[frame].function];
        if (source->parent == PROFILE_NONE && tree->by_thread)
            functions[count++] = source->thread;

        uint32_t node = source->parent == PROFILE_NONE ? 0 : tree->node_map[source->parent];
        while (count) {
            node = intern(tree, &index, node, functions[--count]);
            if (!node)
                return -ENOMEM;
        }
        tree->node_map[i] = node;
        tree->nodes.items[node].self += source->self_ns;
    }
    return 0;
}

int call_tree_init(struct call_tree *tree, const struct profile *profile,
                   struct call_tree_options options)
{
    *tree = (struct call_tree){profile, .by_thread = options.by_thread};
    tree->node_map = malloc((profile->nodes.count + 1) * sizeof *tree->node_map);
    AUTO_FREE uint32_t *groups = function_groups(profile, options.by_name);
    if (!groups || !tree->node_map ||
        ARRAY_RESERVE(&tree->nodes, profile->nodes.count + profile->threads.count + 1) < 0 ||
        ARRAY_PUSH(&tree->nodes, (struct call_node){0}) < 0 ||
        add_nodes(tree, groups, options.keep_map) < 0) {
        call_tree_deinit(tree);
        return -ENOMEM;
    }
    if (!options.keep_map)
        free(TAKE(tree->node_map));
    struct call_node *nodes = tree->nodes.items;
    for (size_t i = tree->nodes.count - 1; i > 0; i--) {
        nodes[i].total += nodes[i].self;
        nodes[nodes[i].parent].total += nodes[i].total;
    }
    return 0;
}

void call_tree_deinit(struct call_tree *tree)
{
    ARRAY_FREE(&tree->nodes);
    free(TAKE(tree->node_map));
}

const char *call_tree_name(const struct call_tree *tree, uint32_t node)
{
    uint32_t row = tree->nodes.items[node].function;
    return call_tree_is_thread(tree, node)
               ? profile_text(tree->profile, tree->profile->threads.items[row].name)
               : profile_function_name(tree->profile, row);
}

static bool precedes(const struct call_tree *tree, uint32_t a, uint32_t b, enum call_order order)
{
    const struct call_node *nodes = tree->nodes.items;
    if (order == CALLS_BY_SELF && nodes[a].self != nodes[b].self)
        return nodes[a].self > nodes[b].self;
    if (order != CALLS_BY_NAME && nodes[a].total != nodes[b].total)
        return nodes[a].total > nodes[b].total;
    int names = strcmp(call_tree_name(tree, a), call_tree_name(tree, b));
    return names ? names < 0 : a < b;
}

static uint32_t merge_lists(struct call_tree *tree, uint32_t a, uint32_t b, enum call_order order)
{
    uint32_t head = 0, *link = &head;
    while (a && b) {
        uint32_t *taken = precedes(tree, a, b, order) ? &a : &b;
        *link = *taken;
        link = &tree->nodes.items[*taken].next_sibling;
        *taken = *link;
    }
    *link = a ?: b;
    return head;
}

/* A merge sort of the list in place, which cannot fail: runs[i] is empty or holds 2^i siblings. */
void call_tree_sort_children(struct call_tree *tree, uint32_t node, enum call_order order)
{
    struct call_node *nodes = tree->nodes.items;
    uint32_t rest = nodes[node].first_child;
    if (!rest || !nodes[rest].next_sibling)
        return;
    uint32_t runs[32] = {0}, sorted = 0;
    while (rest) {
        uint32_t run = rest, *slot = runs;
        rest = nodes[run].next_sibling;
        nodes[run].next_sibling = 0;
        for (; *slot; *slot++ = 0)
            run = merge_lists(tree, *slot, run, order);
        *slot = run;
    }
    for (size_t i = 0; i < LENGTH(runs); i++)
        sorted = merge_lists(tree, runs[i], sorted, order);
    nodes[node].first_child = sorted;
}

uint32_t call_tree_heaviest_child(const struct call_tree *tree, uint32_t node)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t best = nodes[node].first_child;
    for (uint32_t child = best; child; child = nodes[child].next_sibling)
        if (nodes[child].total > nodes[best].total)
            best = child;
    return best;
}
