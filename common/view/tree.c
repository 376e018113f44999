/* The tree view, from the outermost functions down, and the callers view, from the innermost up. */
#include "common/view/tree.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/decimal.h"
#include "common/profile/callers.h"
#include "common/view/amount.h"
#include "common/view/function_label.h"
#include "common/view/heading.h"

#define USUAL_MIN_PERCENT 0.5
#define USUAL_CALLERS_DEPTH 32
#define NUMBER_COLUMNS 26
#define GUIDE_COLUMNS 3
#define MAX_GUIDES 40

bool tree_next(struct call_tree *tree, struct call_walk *walk, struct tree_bounds bounds)
{
    bool descend = walk->depth < bounds.max_depth;
    if (descend)
        call_tree_sort_children(tree, walk->node, CALLS_BY_TOTAL);
    for (; call_tree_next(tree, walk, descend); descend = false)
        if (tree->nodes.items[walk->node].total >= bounds.min_weight)
            return true;
    return false;
}

/* What rows repeat: each function's name, and the figures of a chain of calls. */
struct json_texts {
    char **functions, *figures;
    uint64_t self, total;
};

static void write_call(struct json_report *report, const struct call_tree *tree,
                       struct call_walk walk, struct json_texts *texts)
{
    const struct call_node *node = &tree->nodes.items[walk.node];
    char **function = &texts->functions[node->function];
    if (!*function)
        *function = json_report_text(json_report_function(tree->profile, node->function));
    if (node->self != texts->self || node->total != texts->total) {
        free(texts->figures);
        texts->figures = json_report_text(json_report_figures(
            tree->profile, node->self, node->total, tree->nodes.items[0].total));
        texts->self = node->self;
        texts->total = node->total;
    }
    static const char key[] = "\"depth\": ";
    char text[sizeof key + DECIMAL_MAX_DIGITS] = "";
    char *depth = decimal_before(text + sizeof text - 1, walk.depth - 1) - strlen(key);
    memcpy(depth, key, sizeof key - 1);
    if (*function && texts->figures)
        json_report_row_of_texts(report, (const char *[]){depth, *function, texts->figures, NULL});
    else
        report->failure = -ENOMEM;
}

static json_t *thread_json(const struct call_tree *tree, const struct call_node *node)
{
    json_t *row = json_pack("{si ss}", "depth", 0, "thread",
                            heading_thread(tree->profile, node->function).text);
    return json_report_add_share(row, "total", tree->profile, node->total,
                                 tree->nodes.items[0].total);
}

void tree_write_json(struct json_report *report, struct call_tree *tree, struct tree_bounds bounds)
{
    size_t count = tree->profile->functions.count;
    struct json_texts texts = {calloc(count + 1, sizeof *texts.functions)};
    if (!texts.functions) {
        report->failure = -ENOMEM;
        return;
    }
    json_report_list(report, "nodes");
    for (struct call_walk walk = {0}; tree_next(tree, &walk, bounds);) {
        if (call_tree_is_thread(tree, walk.node))
            json_report_row(report, thread_json(tree, &tree->nodes.items[walk.node]));
        else
            write_call(report, tree, walk, &texts);
    }
    while (count)
        free(texts.functions[--count]);
    free(texts.functions);
    free(texts.figures);
}

/* A place where the tree divides. Only these indent, so that deep stacks stay on the screen. */
struct fork {
    uint32_t depth;
    bool continues; /* a later branch is still to come */
};

struct printer {
    const struct screen *screen;
    const struct call_tree *tree;
    struct tree_bounds bounds;
    ARRAY(struct fork) forks;
    /* The last line's figures, which all the calls of a chain repeat. */
    uint64_t total, self;
    char figures[4 * sizeof(struct amount)];
};

static bool is_shown(const struct printer *printer, uint32_t node)
{
    return node && printer->tree->nodes.items[node].total >= printer->bounds.min_weight;
}

static int print_guides(struct printer *printer, struct call_walk walk, size_t *used)
{
    const struct call_node *nodes = printer->tree->nodes.items, *node = &nodes[walk.node];
    while (printer->forks.count &&
           printer->forks.items[printer->forks.count - 1].depth >= walk.depth)
        printer->forks.count--;
    struct fork fork = {walk.depth, is_shown(printer, node->next_sibling)};
    bool branches = fork.continues || nodes[node->parent].first_child != walk.node;
    if (branches && ARRAY_PUSH(&printer->forks, fork) < 0)
        return -ENOMEM;

    FILE *stream = printer->screen->stream;
    size_t count = printer->forks.count;
    size_t most = MIN(screen_room(printer->screen, *used) / 2 / GUIDE_COLUMNS, MAX_GUIDES);
    size_t first = count > most ? count - most + 1 : 0;
    if (first)
        *used += (size_t)fprintf(stream, "%2zu ", first);
    char text[MAX_GUIDES * GUIDE_COLUMNS], *end = text;
    for (size_t i = first; i < count; i++) {
        static const char *const guides[2][2] = {{"   ", "|  "}, {"`- ", "|- "}};
        end = mempcpy(end, guides[branches && i == count - 1][printer->forks.items[i].continues],
                      GUIDE_COLUMNS);
    }
    *used += fwrite(text, 1, (size_t)(end - text), stream);
    return 0;
}

static int print_node(struct printer *printer, struct call_walk walk)
{
    const struct screen *screen = printer->screen;
    const struct profile *profile = printer->tree->profile;
    const struct call_node *node = &printer->tree->nodes.items[walk.node];
    double whole = (double)printer->tree->nodes.items[0].total;
    if (node->total != printer->total || node->self != printer->self)
        snprintf(printer->figures, sizeof printer->figures, "%6s %9s  %6s  ",
                 amount_share((double)node->total, whole).text,
                 amount_weight(profile, (double)node->total).text,
                 node->self ? amount_share((double)node->self, whole).text : "");
    printer->total = node->total;
    printer->self = node->self;
    fputs(printer->figures, screen->stream);
    size_t used = NUMBER_COLUMNS;
    if (print_guides(printer, walk, &used) < 0)
        return -ENOMEM;
    struct total row = {node->function, .named_caller = PROFILE_NONE};
    function_label_print(screen, profile, &row, screen_room(screen, used), false);
    fputc('\n', screen->stream);
    return 0;
}

static int print_nodes(const struct screen *screen, struct call_tree *tree,
                       struct tree_bounds bounds, const char *title)
{
    struct printer printer = {screen, tree, bounds};
    screen_heading(screen, "%6s %9s  %6s  %s", "Total", "", "Self", title);
    int result = 0;
    size_t shown = 0;
    bool cut = false;
    for (struct call_walk walk = {0}; !result && tree_next(tree, &walk, bounds); shown++) {
        result = print_node(&printer, walk);
        cut |= walk.depth == bounds.max_depth;
    }
    ARRAY_FREE(&printer.forks);
    if (cut || shown + 1 < tree->nodes.count) {
        fputc('\n', screen->stream);
        screen_field(screen, "Left out", "calls under %s%s; see --min-percent and --depth",
                     amount_with_unit(tree->profile, (double)bounds.min_weight).text,
                     cut ? ", and deeper levels" : "");
    }
    return result;
}

static int build(struct call_tree *tree, struct tree_bounds *bounds, const struct profile *profile,
                 const struct view_options *options, bool inverted)
{
    if (call_tree_init(tree, profile, (struct call_tree_options){0}) < 0)
        return -ENOMEM;
    bounds->min_weight = view_min_weight(options, tree->nodes.items[0].total, USUAL_MIN_PERCENT);
    bounds->max_depth = options->depth ?: inverted ? USUAL_CALLERS_DEPTH : UINT32_MAX;
    if (!inverted)
        return 0;
    AUTO(call_tree_deinit) struct call_tree upright = *tree;
    return callers_init(
        tree, &upright,
        (struct callers_options){PROFILE_NONE, bounds->min_weight, bounds->max_depth});
}

/* To the screen or to the report, whichever is given. */
static int write_tree(const struct screen *screen, struct json_report *report,
                      const struct profile *profile, const struct view_options *options,
                      bool inverted)
{
    AUTO(call_tree_deinit) struct call_tree tree;
    struct tree_bounds bounds;
    if (build(&tree, &bounds, profile, options, inverted) < 0)
        return -ENOMEM;
    if (screen)
        return print_nodes(screen, &tree, bounds,
                           inverted ? "Function, then its callers"
                                    : "Function, then what it calls");
    tree_write_json(report, &tree, bounds);
    return 0;
}

static int print_tree(const struct screen *screen, const struct profile *profile,
                      const struct view_options *options)
{
    return write_tree(screen, NULL, profile, options, false);
}

static int tree_json(struct json_report *report, const struct profile *profile,
                     const struct view_options *options)
{
    return write_tree(NULL, report, profile, options, false);
}

static int print_callers(const struct screen *screen, const struct profile *profile,
                         const struct view_options *options)
{
    return write_tree(screen, NULL, profile, options, true);
}

static int callers_json(struct json_report *report, const struct profile *profile,
                        const struct view_options *options)
{
    return write_tree(NULL, report, profile, options, true);
}

const struct view tree_view = {"tree", .print = print_tree, .json = tree_json};
const struct view callers_view = {"callers", .print = print_callers, .json = callers_json};
