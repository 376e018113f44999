#include "common/view/relays.h"

#include <string.h>

#include "common/base/cleanup.h"

#define PASSED_ON_SHARE 0.98

/* Of a function, over all its calls. */
struct flow {
    double received, passed_on; /* the latter to the heaviest callee of each call */
    bool standard;
};

bool relays_is_standard(const char *name)
{
    static const char *const namespaces[] = {
        "std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"};
    /* The first path decides, also in `<&u8 as core::fmt::Debug>::fmt`. */
    const char *path = strstr(name, "::");
    while (path && path > name && !strchr("<&[( ", path[-1]))
        path--;
    for (size_t i = 0; path && i < LENGTH(namespaces); i++)
        if (strncmp(path, namespaces[i], strlen(namespaces[i])) == 0)
            return true;
    return false;
}

/* The heaviest callee. From the program's own code, the first one beyond the standard library. */
static uint32_t next_in_line(const struct call_tree *tree, const struct flow *flows, uint32_t node)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t child = call_tree_heaviest_child(tree, node);
    while (child && !flows[nodes[node].function].standard && flows[nodes[child].function].standard)
        child = call_tree_heaviest_child(tree, child);
    return child;
}

bool *relays_find(const struct call_tree *tree)
{
    size_t count = tree->profile->functions.count;
    AUTO_FREE struct flow *flows = calloc(count + 1, sizeof *flows);
    bool *relays = flows ? calloc(count + 1, sizeof *relays) : NULL;
    if (!relays)
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        flows[i].standard = relays_is_standard(profile_function_name(tree->profile, i));
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        uint32_t child = next_in_line(tree, flows, i);
        uint64_t passed_on = child ? tree->nodes.items[child].total : 0;
        if (child && tree->nodes.items[child].function == node->function) {
            flows[node->function].received += (double)(node->total - passed_on);
        } else {
            flows[node->function].received += (double)node->total;
            flows[node->function].passed_on += (double)passed_on;
        }
    }
    for (size_t i = 0; i < count; i++)
        relays[i] = flows[i].passed_on >= PASSED_ON_SHARE * flows[i].received;
    return relays;
}
