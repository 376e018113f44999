/* The sample view: plain counts, in three parts. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/decimal.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/function_label.h"
#include "common/view/heading.h"
#include "common/view/tree.h"

#define MIN_TOP_SAMPLES 5
#define MAX_INDENT 120

struct sample_report {
    struct call_tree tree;
    struct tree_bounds bounds;
    struct totals totals;
};

static void sample_report_deinit(struct sample_report *report)
{
    call_tree_deinit(&report->tree);
    totals_deinit(&report->totals);
}

static int sample_report_init(struct sample_report *report, const struct profile *profile,
                              const struct view_options *options)
{
    *report = (struct sample_report){0};
    int result = totals_init(&report->totals, profile, TOTALS_BY_FUNCTION)
                     ?: call_tree_init(&report->tree, profile,
                                       (struct call_tree_options){.by_thread = true});
    report->bounds.min_weight = view_min_weight(options, report->totals.whole, 0);
    report->bounds.max_depth =
        options->depth ? MAX(options->depth, options->depth + 1) : UINT32_MAX;
    return result;
}

static uintmax_t count_of(const struct profile *profile, uint64_t weight)
{
    uint64_t step = amount_count_weight(profile);
    return (weight + step / 2) / step;
}

/* The indent and the count. Too deep a line has its depth in brackets. Returns the width. */
static size_t print_margin(const struct screen *screen, uint32_t depth, uint64_t count)
{
    size_t indent = 2 * (size_t)depth, most = MIN(screen->columns / 2, MAX_INDENT);
    char text[MAX_INDENT + 2 * DECIMAL_MAX_DIGITS + sizeof "[]  "], *end = text + sizeof text;
    end[-1] = ' ';
    char *start = decimal_before(end - 1, count);
    if (indent > most) {
        *--start = ' ';
        *--start = ']';
        start = decimal_before(start, depth - 1);
        *--start = '[';
        indent = most;
    }
    start = memset(start - indent, ' ', indent);
    fwrite(start, 1, (size_t)(end - start), screen->stream);
    return (size_t)(end - start);
}

static void print_graph(const struct screen *screen, struct sample_report *report)
{
    const struct profile *profile = report->tree.profile;
    screen_heading(screen, "Call graph:");
    for (struct call_walk walk = {0}; tree_next(&report->tree, &walk, report->bounds);) {
        const struct call_node *node = &report->tree.nodes.items[walk.node];
        int used = (int)print_margin(screen, walk.depth, count_of(profile, node->total));
        if (call_tree_is_thread(&report->tree, walk.node)) {
            used += fprintf(screen->stream, "Thread ");
            text_write_fitted(screen->stream, heading_thread(profile, node->function).text,
                              screen_room(screen, (size_t)used));
        } else {
            struct total row = {node->function, .named_caller = PROFILE_NONE};
            function_label_print(screen, profile, &row, screen_room(screen, (size_t)used), true);
        }
        fputc('\n', screen->stream);
    }
}

/* One of the two lists, to the screen or to the JSON report. */
static void write_counts(const struct screen *screen, struct json_report *json,
                         struct totals *totals, enum call_order order)
{
    const struct profile *profile = totals->profile;
    totals_sort(totals, order);
    ARRAY_EACH (row, &totals->rows) {
        uintmax_t count = count_of(profile, order == CALLS_BY_SELF ? row->self : row->total);
        if (order == CALLS_BY_SELF && count < MIN_TOP_SAMPLES)
            break;
        if (!screen) {
            json_report_row(json, json_join(json_report_function(profile, row->function),
                                            json_pack("{sI}", "count", (json_int_t)count)));
            continue;
        }
        int used = fprintf(screen->stream, "%10ju  ", count);
        function_label_print(screen, profile, row, screen_room(screen, (size_t)used), true);
        fputc('\n', screen->stream);
    }
}

static int print_sample(const struct screen *screen, const struct profile *profile,
                        const struct view_options *options)
{
    AUTO(sample_report_deinit) struct sample_report report;
    if (sample_report_init(&report, profile, options) < 0)
        return -ENOMEM;
    print_graph(screen, &report);
    fputc('\n', screen->stream);
    screen_heading(screen, "Total number in stack (recursion counted once):");
    write_counts(screen, NULL, &report.totals, CALLS_BY_TOTAL);
    fputc('\n', screen->stream);
    screen_heading(screen, "Top of stack (at least %d samples):", MIN_TOP_SAMPLES);
    write_counts(screen, NULL, &report.totals, CALLS_BY_SELF);
    return 0;
}

static int sample_json(struct json_report *json, const struct profile *profile,
                       const struct view_options *options)
{
    AUTO(sample_report_deinit) struct sample_report report;
    if (sample_report_init(&report, profile, options) < 0)
        return -ENOMEM;
    tree_write_json(json, &report.tree, report.bounds);
    json_report_list(json, "in_stack");
    write_counts(NULL, json, &report.totals, CALLS_BY_TOTAL);
    json_report_list(json, "top_of_stack");
    write_counts(NULL, json, &report.totals, CALLS_BY_SELF);
    return 0;
}

const struct view sample_view = {"sample", .print = print_sample, .json = sample_json};
