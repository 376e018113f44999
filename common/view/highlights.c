#include "common/view/highlights.h"

#include <string.h>
#include <sys/param.h>

#include "common/profile/metric.h"
#include "common/view/heading.h"
#include "common/view/item_line.h"

/* Memory growth is worth a line from both of these on. */
#define NOTABLE_GROWTH_BYTES (16 << 20)
#define NOTABLE_GROWTH_SHARE 0.1

#define NOTABLE_UNKNOWN_SHARE 0.001

static bool print_states(const struct screen *screen, const struct profile *profile,
                         const struct thread_totals *threads)
{
    const uint64_t *ns = threads->state_ns;
    double all = 0;
    for (int state = 0; state < STATE_COUNT; state++)
        all += (double)ns[state];
    if (!thread_totals_have_states(profile) || all == 0)
        return false;
    char unknown[64] = "";
    if ((double)ns[STATE_UNKNOWN] >= NOTABLE_UNKNOWN_SHARE * all)
        snprintf(unknown, sizeof unknown, ", %s unknown",
                 amount_share((double)ns[STATE_UNKNOWN], all).text);
    screen_field(screen, "States", "%s running, %s runnable, %s blocked%s",
                 amount_share((double)ns[STATE_RUNNING], all).text,
                 amount_share((double)ns[STATE_RUNNABLE], all).text,
                 amount_share((double)ns[STATE_BLOCKED], all).text, unknown);
    return true;
}

static bool print_labels(const struct screen *screen, const struct chronicle *chronicle,
                         uint64_t whole, size_t columns)
{
    size_t count = chronicle->labels.rows.count;
    if (!count)
        return false;
    struct item_line line = item_line_begin(screen, "Labels", count, columns);
    ARRAY_EACH (row, &chronicle->labels.rows) {
        struct amount share = amount_share((double)row->weight, (double)whole);
        if (!item_line_add(&line, share.text,
                           heading_pair(chronicle->profile, row->key, row->value).text, ""))
            break;
    }
    item_line_end(&line);
    return true;
}

static void add_event(struct item_line *line, const struct profile *profile,
                      struct time_window window, const char *name)
{
    char before[64], after[64];
    snprintf(before, sizeof before, "%s%s",
             amount_time((double)(window.until_ns - window.since_ns)).text, *name ? " in" : "");
    snprintf(
        after, sizeof after, "%sat %s", *name ? " " : "",
        amount_clock(profile, window.since_ns, amount_clock_form(profile->recording.duration_ns))
            .text);
    item_line_add(line, before, name, after);
}

static bool print_bursts(const struct screen *screen, const struct chronicle *chronicle,
                         size_t columns)
{
    size_t count = chronicle->bursts.rows.count;
    if (!count)
        return false;
    struct item_line line = item_line_begin(screen, "Bursts", count, columns);
    for (size_t i = 0; i < MIN(count, HIGHLIGHT_ROWS); i++) {
        const struct burst *burst = &chronicle->bursts.rows.items[i];
        add_event(&line, chronicle->profile, burst->window,
                  profile_function_name(chronicle->profile, burst->function));
    }
    item_line_end(&line);
    return true;
}

static bool print_stall(const struct screen *screen, const struct chronicle *chronicle,
                        size_t columns)
{
    const struct marker_totals *totals = &chronicle->markers;
    if (!totals->threads.count || !totals->threads.items->count)
        return false;
    const struct profile_marker *stall = &totals->stalls.items[totals->threads.items->first];
    const struct call_tree *tree = &chronicle->tracks.tree;
    uint32_t node = marker_stack(tree, stall);
    if (node && metric_is_state(chronicle->profile, tree->nodes.items[node].function))
        node = tree->nodes.items[node].parent;
    struct item_line line = item_line_begin(screen, "Stalls", totals->stalls.count, columns);
    add_event(&line, chronicle->profile, chronicle_marker_window(stall),
              node ? call_tree_name(tree, node) : "");
    item_line_end(&line);
    return true;
}

/* With --heap, the heap's section tells of it. */
static bool print_memory(const struct screen *screen, const struct chronicle *chronicle)
{
    double growth = (double)chronicle->memory.growth_bytes[COUNTER_RSS];
    double peak = (double)chronicle->memory.peak_bytes[COUNTER_RSS];
    if (growth < NOTABLE_GROWTH_BYTES || growth < NOTABLE_GROWTH_SHARE * peak ||
        chronicle->profile->recording.heap_interval_bytes)
        return false;
    screen_field(screen, "Memory", "RSS grew by %s, and was at most %s", amount_bytes(growth).text,
                 amount_bytes(peak).text);
    return true;
}

size_t highlights_print(const struct screen *screen, const struct chronicle *chronicle,
                        const struct thread_totals *threads, size_t columns)
{
    size_t lines = print_states(screen, chronicle->profile, threads);
    lines += print_labels(screen, chronicle, threads->whole, columns);
    lines += print_bursts(screen, chronicle, columns);
    lines += print_stall(screen, chronicle, columns);
    return lines + print_memory(screen, chronicle);
}
