#include "common/view/heap.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/profile/survivors.h"
#include "common/view/amount.h"
#include "common/view/call_path.h"
#include "common/view/view.h"

#define SUMMARY_STACKS 5
#define USUAL_PERCENT 0.5

static const char *const age_names[SURVIVOR_AGES] = {"under 1 s", "1-10 s",    "10-60 s",
                                                     "1-10 min",  "10-60 min", "over 1 h"};

static double margin_of(const struct survivor *survivor)
{
    return Z_95 * sqrt(survivor->variance);
}

static void print_ages(const struct screen *screen, const struct survivor *survivor)
{
    char text[SURVIVOR_AGES * 64] = "";
    size_t used = 0;
    for (size_t i = SURVIVOR_AGES; i-- > 0;)
        if (survivor->by_age[i])
            used += (size_t)snprintf(text + used, sizeof text - used, "%s%s %s", used ? ", " : "",
                                     amount_bytes((double)survivor->by_age[i]).text, age_names[i]);
    if (used)
        screen_field(screen, "By age", "%s", text);
}

static void print_totals(const struct screen *screen, const struct survivors *survivors)
{
    const struct profile_recording *recording = &survivors->tree.profile->recording;
    char rss[64] = "";
    if (survivors->has_rss)
        snprintf(rss, sizeof rss, "; RSS %s by %s",
                 survivors->rss_growth_bytes < 0 ? "shrank" : "grew",
                 amount_bytes(fabs((double)survivors->rss_growth_bytes)).text);
    screen_field(screen, "Heap", "%s still live of %s allocated%s",
                 amount_bytes((double)survivors->all.live_bytes).text,
                 amount_bytes((double)survivors->all.allocated_bytes).text, rss);
    screen_field(screen, "",
                 "Estimated from a sample every %s. Allocations made before %s are not seen.",
                 amount_bytes((double)recording->heap_interval_bytes).text,
                 recording->since_ns ? "this range" : "attach");

    print_ages(screen, &survivors->all);
}

int heap_summary_print(const struct screen *screen, const struct profile *profile, size_t columns)
{
    if (!profile->recording.heap_interval_bytes)
        return 0;
    AUTO(survivors_deinit) struct survivors survivors;
    if (survivors_init(&survivors, profile) < 0)
        return -ENOMEM;
    fputc('\n', screen->stream);
    print_totals(screen, &survivors);
    if (survivors.stacks.count)
        screen_heading(screen, "%9s %6s %8s  %s", "Live", "Kept", "Age", "Allocated at");
    for (size_t i = 0; i < MIN(survivors.stacks.count, SUMMARY_STACKS); i++) {
        const struct survivor *stack = &survivors.stacks.items[i];
        int used =
            fprintf(screen->stream, "%9s %6s %8s  ", amount_bytes((double)stack->live_bytes).text,
                    amount_share((double)stack->live_bytes, (double)stack->allocated_bytes).text,
                    stack->oldest_ns ? amount_time((double)stack->median_age_ns).text : "-");
        call_path_print(screen, &survivors.tree, stack->node, columns, (size_t)used);
        fputc('\n', screen->stream);
    }
    return 0;
}

static size_t stacks_shown(const struct survivors *survivors, const struct view_options *options,
                           const struct screen *screen)
{
    uint64_t least = view_min_weight(options, survivors->all.live_bytes, USUAL_PERCENT);
    size_t count = MIN(survivors->stacks.count, view_row_limit(options, screen));
    while (count && survivors->stacks.items[count - 1].live_bytes < least)
        count--;
    return count;
}

static void print_stack(const struct screen *screen, const struct survivors *survivors,
                        const struct survivor *stack, uint32_t depth)
{
    const struct call_tree *tree = &survivors->tree;
    fputc('\n', screen->stream);
    screen_field(screen, amount_bytes((double)stack->live_bytes).text,
                 "+- %s, %s of all; %ju of its %ju allocations are live",
                 amount_bytes(margin_of(stack)).text,
                 amount_share((double)stack->live_bytes, (double)survivors->all.live_bytes).text,
                 (uintmax_t)stack->live_count, (uintmax_t)stack->allocated_count);
    print_ages(screen, stack);
    uint32_t node = stack->node;
    for (uint32_t level = 0; node && level < depth;
         level++, node = tree->nodes.items[node].parent) {
        fputs("  ", screen->stream);
        text_write_fitted(screen->stream, call_tree_name(tree, node), screen_room(screen, 2));
        fputc('\n', screen->stream);
    }
    fputs(node ? "  ...\n" : "", screen->stream);
}

static int print_heap(const struct screen *screen, const struct profile *profile,
                      const struct view_options *options)
{
    AUTO(survivors_deinit) struct survivors survivors;
    if (survivors_init(&survivors, profile) < 0)
        return -ENOMEM;
    print_totals(screen, &survivors);
    size_t shown = stacks_shown(&survivors, options, screen);
    for (size_t i = 0; i < shown; i++)
        print_stack(screen, &survivors, &survivors.stacks.items[i], options->depth ?: 32);
    view_print_rest(screen, shown, survivors.stacks.count);
    return 0;
}

static json_t *survivor_json(const struct survivor *survivor)
{
    json_t *ages = json_array();
    for (size_t i = 0; i < SURVIVOR_AGES; i++)
        ages = json_push(ages, json_pack("{sI sI}", "from_ns",
                                         (json_int_t)(i ? survivor_age_limits_ns[i - 1] : 0),
                                         "bytes", (json_int_t)survivor->by_age[i]));
    return json_pack(
        "{sI sI sI sI sI sI sI so}", "live_bytes", (json_int_t)survivor->live_bytes, "margin_bytes",
        (json_int_t)MIN(margin_of(survivor), 1e18), "live_count", (json_int_t)survivor->live_count,
        "allocated_bytes", (json_int_t)survivor->allocated_bytes, "allocated_count",
        (json_int_t)survivor->allocated_count, "median_age_ns", (json_int_t)survivor->median_age_ns,
        "oldest_ns", (json_int_t)survivor->oldest_ns, "by_age", ages);
}

static int heap_json(struct json_report *report, const struct profile *profile,
                     const struct view_options *options)
{
    const struct profile_recording *recording = &profile->recording;
    AUTO(survivors_deinit) struct survivors survivors;
    if (survivors_init(&survivors, profile) < 0)
        return -ENOMEM;
    json_t *more =
        json_pack("{sI sI so}", "interval_bytes", (json_int_t)recording->heap_interval_bytes,
                  "doubtful_bytes", (json_int_t)recording->heap_doubtful_bytes, "rss_growth_bytes",
                  survivors.has_rss ? json_integer(survivors.rss_growth_bytes) : json_null());
    json_report_members(report,
                        json_pack("{so}", "heap", json_join(survivor_json(&survivors.all), more)));
    json_report_list(report, "survivors");
    for (size_t i = 0, shown = stacks_shown(&survivors, options, NULL); i < shown; i++) {
        const struct survivor *stack = &survivors.stacks.items[i];
        json_report_row(report, json_join(json_pack("{so}", "stack",
                                                    call_path_json(&survivors.tree, stack->node)),
                                          survivor_json(stack)));
    }
    return 0;
}

int heap_summary_json(struct json_report *report, const struct profile *profile)
{
    struct view_options options = {.json = true, .limit = SUMMARY_STACKS};
    return profile->recording.heap_interval_bytes ? heap_json(report, profile, &options) : 0;
}

const struct view heap_view = {"heap", .print = print_heap, .json = heap_json};
