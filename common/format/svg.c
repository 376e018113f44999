/* A static flame graph, with no script: names and figures are in each box's tooltip. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/base/text.h"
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

struct graph {
    FILE *stream;
    struct call_tree tree;
    ARRAY(struct box) boxes;
    uint32_t depth;
    double scale; /* pixels for a unit of weight */
};

static int write_text(FILE *stream, const char *text, size_t columns)
{
    static const char *const escapes[][2] = {
        {"<", "&lt;"}, {">", "&gt;"}, {"&", "&amp;"}, {"\xef\xbf\xbe", "?"}, {"\xef\xbf\xbf", "?"}};
    AUTO_FREE char *shown = NULL;
    size_t length;
    FILE *memory = open_memstream(&shown, &length);
    if (!memory)
        return -ENOMEM;
    text_write_fitted(memory, text, columns);
    if (fclose(memory) != 0)
        return -ENOMEM;
    for (const char *at = shown; *at;) {
        size_t i = 0;
        while (i < LENGTH(escapes) && strncmp(at, escapes[i][0], strlen(escapes[i][0])) != 0)
            i++;
        if (i < LENGTH(escapes))
            fputs(escapes[i][1], stream), at += strlen(escapes[i][0]);
        else
            fputc(*at++, stream);
    }
    return 0;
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

static int write_box(const struct graph *graph, const struct box *box, size_t bottom)
{
    const struct call_tree *tree = &graph->tree;
    uint32_t node = box->place.node;
    double total = (double)tree->nodes.items[node].total, width = total * graph->scale;
    size_t y = bottom - (size_t)box->place.depth * ROW_HEIGHT;
    struct label thread;
    const char *name = call_tree_name(tree, node);
    if (call_tree_is_thread(tree, node))
        thread = heading_thread(tree->profile, tree->nodes.items[node].function),
        name = thread.text;
    fputs("<g><title>", graph->stream);
    int result = write_text(graph->stream, name, MAX_TITLE_COLUMNS);
    fprintf(graph->stream,
            " (%s, %.2f%%)</title><rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" rx=\"2\" "
            "fill=\"#%06x\"/>",
            amount_with_unit(tree->profile, total).text,
            amount_percent(total, (double)tree->nodes.items[0].total), box->x, y,
            width > 2 ? width - 0.5 : width, ROW_HEIGHT - 1, color_of(tree, node));
    size_t columns = (size_t)(width / GLYPH_WIDTH);
    if (columns > MIN_LABEL_COLUMNS) {
        fprintf(graph->stream, "<text x=\"%.1f\" y=\"%zu\">", box->x + 3, y + 12);
        result = result ?: write_text(graph->stream, name, columns - 1);
        fputs("</text>", graph->stream);
    }
    fputs("</g>\n", graph->stream);
    return result;
}

static int write_graph(const struct graph *graph, char *heading)
{
    char *lines[MAX_HEADING_LINES];
    size_t count = 0;
    while (heading && *heading && count < MAX_HEADING_LINES)
        lines[count++] = strsep(&heading, "\n");
    size_t bottom = (count + graph->depth + 1) * ROW_HEIGHT + MARGIN;
    fprintf(graph->stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
            "width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\" font-family=\"monospace\" "
            "font-size=\"11\" fill=\"#1d2127\" xml:space=\"preserve\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, bottom + MARGIN, WIDTH, bottom + MARGIN);
    int result = 0;
    for (size_t i = 0; !result && i < count; i++) {
        fprintf(graph->stream, "<text x=\"%d\" y=\"%zu\"%s>", MARGIN, MARGIN + i * ROW_HEIGHT + 12,
                i ? "" : " font-weight=\"bold\"");
        result = write_text(graph->stream, lines[i], (size_t)((WIDTH - 2 * MARGIN) / GLYPH_WIDTH));
        fputs("</text>\n", graph->stream);
    }
    ARRAY_EACH (box, &graph->boxes)
        result = result ?: write_box(graph, box, bottom);
    fputs("</svg>\n", graph->stream);
    return result;
}

int svg_write(FILE *stream, const struct profile *profile, const struct format_options *options,
              struct error *error)
{
    (void)error;
    struct graph graph = {stream,
                          .scale = (WIDTH - 2 * MARGIN) / (double)(profile_weight(profile) ?: 1)};
    AUTO_FREE char *heading = heading_text(profile);
    struct call_tree_options shape = {.by_thread = options->by_thread};
    int result = !heading ? -ENOMEM
                          : call_tree_init(&graph.tree, profile, shape) ?: lay_out(&graph) ?: write_graph(&graph, heading);
    call_tree_deinit(&graph.tree);
    ARRAY_FREE(&graph.boxes);
    return result;
}
