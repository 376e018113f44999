#include "common/profile/hot_paths.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"

#define MAX_CYCLE_CALLS 8 /* a bound keeps the time linear */

/* The end of a path from which the repeats have been taken out. */
struct folded {
    uint64_t key;    /* a hash of its functions */
    uint32_t caller; /* a node whose folded path is this one without its end */
    uint32_t function;
};

/* A call repeats if it is of the caller itself, or if the path has the same caller making it. */
static struct folded fold(const struct folded *all, uint32_t parent, uint32_t function)
{
    const struct folded *caller = &all[parent], *at = caller;
    if (caller->function == function)
        return *caller;
    for (int i = 0; i < MAX_CYCLE_CALLS && at->caller; i++, at = &all[at->caller])
        if (at->function == function && all[at->caller].function == caller->function)
            return *at;
    uint64_t parts[] = {caller->key, function};
    return (struct folded){hash_bytes(parts, sizeof parts), parent, function};
}

static void rank(struct hot_paths *paths, struct hot_path path)
{
    size_t place = paths->count;
    for (; place && paths->rows[place - 1].self < path.self; place--)
        if (place < HOT_PATHS)
            paths->rows[place] = paths->rows[place - 1];
    if (place < HOT_PATHS)
        paths->rows[place] = path;
    paths->count += paths->count < HOT_PATHS;
}

int hot_paths_find(struct hot_paths *paths, const struct call_tree *tree)
{
    *paths = (struct hot_paths){0};
    AUTO_FREE struct folded *folded = calloc(tree->nodes.count, sizeof *folded);
    if (!folded)
        return -ENOMEM;
    folded[0].function = PROFILE_NONE;

    const struct call_node *nodes = tree->nodes.items;
    AUTO(map_deinit) struct map index = {0};
    ARRAY(struct hot_path) all = {0};
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        folded[i] = fold(folded, nodes[i].parent, nodes[i].function);
        if (!nodes[i].self || profile_is_unsampled(tree->profile, nodes[i].function))
            continue;
        uint32_t row = MAP_ROW(&index, folded[i].key, &all, (struct hot_path){i});
        if (row == MAP_ABSENT) {
            ARRAY_FREE(&all);
            return -ENOMEM;
        }
        struct hot_path *path = &all.items[row];
        path->node = nodes[i].self > nodes[path->node].self ? i : path->node;
        path->count++;
        path->self += nodes[i].self;
    }
    ARRAY_EACH (path, &all)
        rank(paths, *path);
    ARRAY_FREE(&all);
    return 0;
}
