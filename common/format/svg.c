/* A static flame graph, with no script: names and figures are in each box's tooltip. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/format/buffer.h"
#include "common/format/writers.h"
#include "common/profile/call_tree.h"
#include "common/view/amount.h"
#include "common/view/heading.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 17
#define GLYPH_WIDTH 6.7
#define MIN_BOX_WIDTH 0.2
#define MIN_LABEL_COLUMNS 5
#define MAX_TITLE_COLUMNS 1000
#define MAX_HEADING_LINES 12

struct box {
    struct call_walk place;
    double x;
};

/* How a box is written, around its y. The boxes of one tower all have the same. */
struct figures {
    uint64_t total;
    double x;
    char before_y[128], after_y[96];
};

struct graph {
    struct buffer buffer;
    struct string_pool texts;
    struct map shown; /* by name and columns */
    struct figures figures;
    struct call_tree tree;
    ARRAY(struct box) boxes;
    uint32_t depth;
    double scale; /* pixels for a unit of weight */
};

static void write_escaped(struct buffer *buffer, const char *text)
{
    static const char *const escapes[][2] = {
        {"<", "&lt;"}, {">", "&gt;"}, {"&", "&amp;"}, {"\xef\xbf\xbe", "?"}, {"\xef\xbf\xbf", "?"}};
    while (*text) {
        size_t i = 0, plain = strcspn(text + 1, "<>&\xef") + 1;
        while (i < LENGTH(escapes) && (*text != *escapes[i][0] ||
                                       strncmp(text, escapes[i][0], strlen(escapes[i][0])) != 0))
            i++;
        if (i < LENGTH(escapes))
            buffer_text(buffer, escapes[i][1]), text += strlen(escapes[i][0]);
        else
            buffer_add(buffer, text, plain), text += plain;
    }
}

static uint32_t fit_text(struct graph *graph, const char *text, size_t columns)
{
    AUTO_FREE char *shown = text_fitted(text, columns);
    return shown ? string_pool_intern(&graph->texts, shown) : MAP_ABSENT;
}

static int write_text(struct graph *graph, const char *text, size_t columns)
{
    uint64_t key = map_key(string_pool_intern(&graph->texts, text), (uint32_t)columns);
    uint32_t shown = map_get(&graph->shown, key);
    if (shown == MAP_ABSENT && ((shown = fit_text(graph, text, columns)) == MAP_ABSENT ||
                                map_put(&graph->shown, key, shown) < 0))
        return -ENOMEM;
    write_escaped(&graph->buffer, string_pool_text(&graph->texts, shown));
    return graph->texts.failure;
}

static int lay_out(struct graph *graph)
{
    struct call_tree *tree = &graph->tree;
    ARRAY(double) edges = {0}; /* where the next box of each depth begins */
    int result = ARRAY_PUSH(&edges, MARGIN);
    call_tree_sort_children(tree, 0, CALLS_BY_NAME);
    bool visible = true;
    for (struct call_walk walk = {0}; !result && call_tree_next(tree, &walk, visible);) {
        double x = edges.items[walk.depth - 1];
        double width = (double)tree->nodes.items[walk.node].total * graph->scale;
        edges.items[walk.depth - 1] += width;
        edges.count = walk.depth;
        visible = width >= MIN_BOX_WIDTH;
        if (!visible)
            continue;
        call_tree_sort_children(tree, walk.node, CALLS_BY_NAME);
        graph->depth = MAX(graph->depth, walk.depth);
        result = ARRAY_PUSH(&edges, x) ?: ARRAY_PUSH(&graph->boxes, (struct box){walk, x});
    }
    ARRAY_FREE(&edges);
    return result;
}

static unsigned color_of(const struct call_tree *tree, uint32_t node)
{
    const char *name = call_tree_name(tree, node);
    unsigned shade = (unsigned)(hash_bytes(name, strlen(name)) % 64);
    switch (call_tree_is_thread(tree, node) ? FUNCTION_SYNTHETIC
                                            : call_tree_function(tree, node)->kind) {
    case FUNCTION_SYNTHETIC:
        return 0xc8ccd2;
    case FUNCTION_KERNEL:
        return 0x78b4e6 + (shade / 2 << 8);
    case FUNCTION_UNNAMED:
        return 0xdcc0a0 + (shade / 4 << 8);
    default:
        return 0xf89858 + (shade << 8) + shade / 2;
    }
}

static const struct figures *figures_of(struct graph *graph, const struct box *box)
{
    const struct call_tree *tree = &graph->tree;
    struct figures *figures = &graph->figures;
    uint64_t total = tree->nodes.items[box->place.node].total;
    if (figures->total == total && figures->x == box->x)
        return figures;
    double width = (double)total * graph->scale;
    *figures = (struct figures){total, box->x};
    snprintf(figures->before_y, sizeof figures->before_y,
             " (%s, %.2f%%)</title><rect x=\"%.1f\" y=\"",
             amount_with_unit(tree->profile, (double)total).text,
             amount_percent((double)total, (double)tree->nodes.items[0].total), box->x);
    snprintf(figures->after_y, sizeof figures->after_y,
             "\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"#", width > 2 ? width - 0.5 : width,
             ROW_HEIGHT - 1);
    return figures;
}

static int write_box(struct graph *graph, const struct box *box, size_t bottom)
{
    const struct call_tree *tree = &graph->tree;
    const struct figures *figures = figures_of(graph, box);
    struct buffer *buffer = &graph->buffer;
    uint32_t node = box->place.node;
    size_t y = bottom - (size_t)box->place.depth * ROW_HEIGHT;
    struct label thread;
    const char *name = call_tree_name(tree, node);
    if (call_tree_is_thread(tree, node))
        thread = heading_thread(tree->profile, tree->nodes.items[node].function),
        name = thread.text;
    buffer_text(buffer, "<g><title>");
    int result = write_text(graph, name, MAX_TITLE_COLUMNS);
    buffer_text(buffer, figures->before_y);
    buffer_number(buffer, y);
    buffer_text(buffer, figures->after_y);
    for (unsigned color = color_of(tree, node), shift = 24; shift; shift -= 4)
        buffer_add(buffer, &"0123456789abcdef"[color >> (shift - 4) & 15], 1);
    buffer_text(buffer, "\"/>");
    size_t columns = (size_t)((double)figures->total * graph->scale / GLYPH_WIDTH);
    if (columns > MIN_LABEL_COLUMNS) {
        buffer_format(buffer, "<text x=\"%.1f\" y=\"%zu\">", box->x + 3, y + 12);
        result = result ?: write_text(graph, name, columns - 1);
        buffer_text(buffer, "</text>");
    }
    buffer_text(buffer, "</g>\n");
    return result;
}

static int write_graph(struct graph *graph, char *heading)
{
    char *lines[MAX_HEADING_LINES];
    size_t count = 0;
    while (heading && *heading && count < MAX_HEADING_LINES)
        lines[count++] = strsep(&heading, "\n");
    size_t bottom = (count + graph->depth + 1) * ROW_HEIGHT + MARGIN;
    buffer_format(
        &graph->buffer,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
        "width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\" font-family=\"monospace\" "
        "font-size=\"11\" fill=\"#1d2127\" xml:space=\"preserve\">\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
        WIDTH, bottom + MARGIN, WIDTH, bottom + MARGIN);
    int result = 0;
    for (size_t i = 0; !result && i < count; i++) {
        buffer_format(&graph->buffer, "<text x=\"%d\" y=\"%zu\"%s>", MARGIN,
                      MARGIN + i * ROW_HEIGHT + 12, i ? "" : " font-weight=\"bold\"");
        result = write_text(graph, lines[i], (size_t)((WIDTH - 2 * MARGIN) / GLYPH_WIDTH));
        buffer_text(&graph->buffer, "</text>\n");
    }
    ARRAY_EACH (box, &graph->boxes)
        result = result ?: write_box(graph, box, bottom);
    buffer_text(&graph->buffer, "</svg>\n");
    return buffer_flush(&graph->buffer) ?: result;
}

int svg_write(FILE *stream, const struct profile *profile, const struct format_options *options,
              struct error *error)
{
    (void)error;
    struct graph graph = {{stream},
                          .scale = (WIDTH - 2 * MARGIN) / (double)(profile_weight(profile) ?: 1)};
    AUTO_FREE char *heading = heading_text(profile);
    struct call_tree_options shape = {.by_thread = options->by_thread};
    int result = !heading ? -ENOMEM
                          : call_tree_init(&graph.tree, profile, shape) ?: lay_out(&graph) ?: write_graph(&graph, heading);
    call_tree_deinit(&graph.tree);
    ARRAY_FREE(&graph.boxes);
    string_pool_deinit(&graph.texts);
    map_deinit(&graph.shown);
    return result;
}
