#include "common/view/chronicle.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/view/call_path.h"

static int gather(struct chronicle *chronicle)
{
    const struct profile *profile = chronicle->profile;
    return bursts_init(&chronicle->bursts, &chronicle->tracks)
               ?: marker_totals_init(&chronicle->markers, &chronicle->tracks.tree)
               ?: memory_curve_init(&chronicle->memory, profile)
               ?: label_totals_init(&chronicle->labels, profile);
}

int chronicle_init_for_export(struct chronicle *chronicle, const struct profile *profile,
                              struct call_tree_options shape)
{
    *chronicle = (struct chronicle){profile};
    return tracks_init(&chronicle->tracks, profile, shape) ?: gather(chronicle);
}

int chronicle_init(struct chronicle *chronicle, const struct profile *profile)
{
    if (profile->samples.count || profile->waits.count || profile->markers.count)
        return chronicle_init_for_export(chronicle, profile, (struct call_tree_options){0});
    *chronicle =
        (struct chronicle){profile, {.tree.profile = profile, .window = timeline_window(profile)}};
    return gather(chronicle);
}

void chronicle_deinit(struct chronicle *chronicle)
{
    tracks_deinit(&chronicle->tracks);
    bursts_deinit(&chronicle->bursts);
    marker_totals_deinit(&chronicle->markers);
    memory_curve_deinit(&chronicle->memory);
    label_totals_deinit(&chronicle->labels);
}

/* A clock shows whole milliseconds, so the start is rounded down, unless that is not held. */
struct zoom chronicle_zoom(const struct profile *profile, struct time_window window,
                           enum clock_form form)
{
    uint64_t held_ns = profile->recording.held_since_ns;
    uint64_t since_ns = MAX(window.since_ns, held_ns ? held_ns + NS_PER_MS - 1 : 0);
    return (struct zoom){amount_clock(profile, since_ns, form),
                         amount_clock(profile, window.until_ns + NS_PER_MS, form)};
}

static json_t *window_json(const struct profile *profile, struct time_window window)
{
    struct zoom zoom = chronicle_zoom(profile, window, CLOCK_FORM_ZONED);
    return json_pack("{sI sI ss ss}", "time_ns", (json_int_t)window.since_ns, "duration_ns",
                     (json_int_t)(window.until_ns - window.since_ns), "since", zoom.since.text,
                     "until", zoom.until.text);
}

static json_t *thread_json(const struct profile *profile, uint32_t thread)
{
    if (thread == PROFILE_NONE)
        return json_pack("{sn sn}", "thread", "tid");
    const struct profile_thread *row = &profile->threads.items[thread];
    return json_pack("{ss si}", "thread", profile_text(profile, row->name), "tid", row->tid);
}

static json_t *burst_json(const struct chronicle *chronicle, const struct burst *burst)
{
    const struct profile *profile = chronicle->profile;
    json_t *row = json_report_function(profile, burst->function);
    row = json_join(row, window_json(profile, burst->window));
    row = json_join(row, thread_json(profile, burst->thread));
    return json_join(
        row, json_pack("{sI sI sI sf sf sf so}", "thread_count", (json_int_t)burst->thread_count,
                       "total_ns", (json_int_t)burst->weight, "blocked_ns",
                       (json_int_t)burst->blocked_weight, "percent", 100 * burst->share,
                       "overall_percent", 100 * burst->overall_share, "score", burst->score,
                       "stack", call_path_json(&chronicle->tracks.tree, burst->node)));
}

static json_t *stalls_json(const struct chronicle *chronicle, const struct stall_total *total,
                           size_t limit)
{
    const struct profile *profile = chronicle->profile;
    const struct call_tree *tree = &chronicle->tracks.tree;
    json_t *stalls = json_array();
    for (size_t i = 0; i < MIN(total->count, limit); i++) {
        const struct profile_marker *stall = &chronicle->markers.stalls.items[total->first + i];
        json_t *stack = json_pack("{ss so}", "name", profile_text(profile, stall->name), "stack",
                                  call_path_json(tree, marker_stack(tree, stall)));
        stalls = json_push(stalls,
                           json_join(window_json(profile, chronicle_marker_window(stall)), stack));
    }
    return json_join(thread_json(profile, total->thread),
                     json_pack("{sI sI sI so}", "heartbeat_count",
                               (json_int_t)profile->threads.items[total->thread].heartbeat_count,
                               "stall_count", (json_int_t)total->count, "stalled_ns",
                               (json_int_t)total->total_ns, "stalls", stalls));
}

static json_t *marker_json(const struct chronicle *chronicle, const struct marker_total *total,
                           size_t limit)
{
    const struct profile *profile = chronicle->profile;
    json_t *backtraces = json_array();
    for (size_t i = 0; i < MIN(total->backtrace_count, limit); i++) {
        const struct marker_backtrace *row =
            &chronicle->markers.backtraces.items[total->first_backtrace + i];
        backtraces =
            json_push(backtraces, json_pack("{sI so}", "count", (json_int_t)row->count, "stack",
                                            call_path_json(&chronicle->tracks.tree, row->node)));
    }
    return json_pack("{ss sI sI sI so so}", "name", profile_text(profile, total->longest->name),
                     "count", (json_int_t)total->count, "unfinished_count",
                     (json_int_t)total->unfinished_count, "total_ns", (json_int_t)total->total_ns,
                     "longest",
                     json_join(window_json(profile, chronicle_marker_window(total->longest)),
                               thread_json(profile, total->longest->thread)),
                     "backtraces", backtraces);
}

static json_t *memory_json(const struct memory_curve *memory, enum profile_counter_kind kind)
{
    return memory->peak_bytes[kind]
               ? json_pack("{sI sI}", "peak_bytes", (json_int_t)memory->peak_bytes[kind],
                           "growth_bytes", (json_int_t)memory->growth_bytes[kind])
               : json_null();
}

void chronicle_write_json(struct json_report *report, const struct chronicle *chronicle,
                          size_t limit)
{
    const struct profile *profile = chronicle->profile;
    const struct marker_totals *markers = &chronicle->markers;
    json_report_members(report, json_pack("{s{so so}}", "memory", "rss",
                                          memory_json(&chronicle->memory, COUNTER_RSS), "uss",
                                          memory_json(&chronicle->memory, COUNTER_USS)));
    json_report_list(report, "bursts");
    for (size_t i = 0; i < MIN(chronicle->bursts.rows.count, limit); i++)
        json_report_row(report, burst_json(chronicle, &chronicle->bursts.rows.items[i]));
    json_report_list(report, "responsiveness");
    for (size_t i = 0; i < MIN(markers->threads.count, limit); i++)
        json_report_row(report, stalls_json(chronicle, &markers->threads.items[i], limit));
    json_report_list(report, "markers");
    for (size_t i = 0; i < MIN(markers->names.count, limit); i++)
        json_report_row(report, marker_json(chronicle, &markers->names.items[i], limit));
    json_report_list(report, "labels");
    uint64_t whole = chronicle->labels.rows.count ? profile_weight(profile) : 0;
    for (size_t i = 0; i < MIN(chronicle->labels.rows.count, limit); i++) {
        const struct label_total *label = &chronicle->labels.rows.items[i];
        json_t *row = json_pack("{ss ss}", "key", profile_text(profile, label->key), "value",
                                profile_text(profile, label->value));
        json_report_row(report, json_report_add_share(row, "total", profile, label->weight, whole));
    }
}
