#include "common/view/call_path.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

#define MAX_PATH_FRAMES 16
#define ARROW " > "
#define PATH_CUT "..." ARROW

void call_path_print(const struct screen *screen, const struct call_tree *tree, uint32_t node,
                     size_t columns)
{
    size_t room = screen_room(&(struct screen){.columns = columns}, strlen(PATH_CUT)),
           longest = room / 2;
    const struct call_node *nodes = tree->nodes.items;
    const char *names[MAX_PATH_FRAMES];
    char repeats[MAX_PATH_FRAMES][16] = {""};
    size_t count = 0;
    for (; node && count < MAX_PATH_FRAMES; node = nodes[node].parent) {
        const char *name = call_tree_name(tree, node);
        uint32_t calls = 1;
        for (; nodes[node].parent && nodes[nodes[node].parent].function == nodes[node].function;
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
    }
    fputs(node ? PATH_CUT : "", screen->stream);
    while (count--) {
        text_write_fitted(screen->stream, names[count], longest);
        fputs(repeats[count], screen->stream);
        fputs(count ? ARROW : "\n", screen->stream);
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
