#include "common/view/call_path.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/profile/metric.h"
#include "common/view/relays.h"

#define MAX_PATH_FRAMES 16
#define ARROW " > "
#define GAP "..."
#define PATH_CUT GAP ARROW

static bool is_standard(const struct call_tree *tree, uint32_t node)
{
    return node && relays_is_standard(call_tree_name(tree, node));
}

/* `[blocked in read]` says what its parent is. */
static bool names_parent(const struct call_tree *tree, uint32_t node)
{
    const char *name = call_tree_name(tree, node), *opening = METRIC_BLOCKED " in ";
    uint32_t parent = tree->nodes.items[node].parent;
    if (!parent || strncmp(name, opening, strlen(opening)) != 0)
        return false;
    const char *caller = call_tree_name(tree, parent), *named = name + strlen(opening);
    return strncmp(named, caller, strlen(caller)) == 0 && strcmp(named + strlen(caller), "]") == 0;
}

/* `<core::slice::Iter as core::iter::Iterator>::next` becomes `next`, and
 * `std::vector::push_back` becomes `vector::push_back`. */
static const char *unqualified(const char *name)
{
    const char *last = name, *before = name;
    for (const char *at; (at = strstr(last, "::")); last = at + 2)
        before = last;
    return memchr(before, '>', (size_t)(last - before)) ? last : before;
}

void call_path_print(const struct screen *screen, const struct call_tree *tree, uint32_t node,
                     size_t columns, size_t used)
{
    size_t room = screen_room_in(columns, used + strlen(PATH_CUT)), longest = room / 2;
    const struct call_node *nodes = tree->nodes.items;
    const char *names[MAX_PATH_FRAMES];
    char repeats[MAX_PATH_FRAMES][16] = {""};
    size_t count = 0;
    for (; node && count < MAX_PATH_FRAMES; node = nodes[node].parent) {
        const char *name = call_tree_name(tree, node);
        bool standard = is_standard(tree, node);
        bool gap = count && standard && is_standard(tree, nodes[node].parent);
        if (standard)
            name = gap ? GAP : unqualified(name);
        while (gap && is_standard(tree, nodes[nodes[node].parent].parent))
            node = nodes[node].parent;
        uint32_t calls = 1;
        for (; !gap && nodes[node].parent &&
               nodes[nodes[node].parent].function == nodes[node].function;
             calls++)
            node = nodes[node].parent;
        if (calls > 1)
            snprintf(repeats[count], sizeof repeats[count], " (x%u)", calls);
        size_t width =
            MIN(text_width(name), longest) + strlen(repeats[count]) + (count ? strlen(ARROW) : 0);
        if (width > room)
            break;
        room -= width;
        names[count++] = name;
        if (names_parent(tree, node))
            node = nodes[node].parent;
    }
    count -= node && count > 1 && strcmp(names[count - 1], GAP) == 0; /* the cut says as much */
    fputs(node ? PATH_CUT : "", screen->stream);
    while (count--) {
        text_write_fitted(screen->stream, names[count], longest);
        fputs(repeats[count], screen->stream);
        fputs(count ? ARROW : "", screen->stream);
    }
}

json_t *call_path_json(const struct call_tree *tree, uint32_t leaf)
{
    size_t depth = 0;
    json_t *names = json_array();
    for (uint32_t node = leaf; node; node = tree->nodes.items[node].parent, depth++)
        json_array_append_new(names, json_null());
    for (uint32_t node = leaf; node; node = tree->nodes.items[node].parent)
        if (json_array_set_new(names, --depth, json_string(call_tree_name(tree, node))) < 0)
            json_decref(TAKE(names));
    return names;
}
