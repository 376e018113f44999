#include "common/format/html.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/buffer.h"
#include "common/format/writers.h"
#include "common/view/chronicle.h"
#include "common/view/heading.h"

#define MARK_BURST (MARKER_STALL + 1)

extern const char page_before_data[], page_after_data[];

static void write_names(struct buffer *out, const struct profile *profile)
{
    buffer_text(out, ",\"functions\":[");
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        buffer_comma(out, i);
        buffer_json(out, json_pack("[ssi]", profile_function_name(profile, i),
                                   profile_function_place(profile, i),
                                   profile->functions.items[i].kind));
    }
    buffer_text(out, "],\"threads\":[");
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        buffer_comma(out, i);
        buffer_json(out, json_string(heading_thread(profile, i).text));
    }
    buffer_text(out, "]");
}

static void write_numbers(struct buffer *out, const uint64_t *numbers, size_t count, size_t row)
{
    for (size_t i = 0; i < count; i++) {
        buffer_comma(out, row + i);
        buffer_number(out, numbers[i]);
    }
}

static void write_tracks(struct buffer *out, const struct tracks *tracks)
{
    buffer_text(out, ",\"nodes\":[");
    for (size_t i = 0; i < tracks->tree.nodes.count; i++) {
        const struct call_node *node = &tracks->tree.nodes.items[i];
        write_numbers(out, (uint64_t[]){i - node->parent, node->function}, 2, i);
    }
    buffer_text(out, "],\"events\":[");
    for (size_t i = 0; i < tracks->timeline.events.count; i++) {
        const struct timeline_event *event = &tracks->timeline.events.items[i];
        uint64_t time = event->time_ns == TIMELINE_UNTIMED ? 0 : event->time_ns / NS_PER_US + 1;
        write_numbers(out,
                      (uint64_t[]){event->node, event->thread, time, event->weight,
                                   (uint64_t)event->labels * STATE_COUNT + event->state},
                      5, i);
    }
    buffer_text(out, "]");
}

static void write_labels(struct buffer *out, const struct profile *profile)
{
    buffer_text(out, ",\"labels\":[");
    for (size_t i = 0; i < profile->labels.count; i++) {
        const struct profile_label *label = &profile->labels.items[i];
        buffer_comma(out, i);
        buffer_json(out, json_pack("[Is]", (json_int_t)label->rest,
                                   heading_pair(profile, label->key, label->value).text));
    }
    buffer_text(out, "]");
}

static void write_mark(struct buffer *out, size_t row, struct time_window window, uint32_t thread,
                       uint32_t name, uint32_t node, unsigned kind)
{
    uint64_t start_us = window.since_ns / NS_PER_US;
    write_numbers(out,
                  (uint64_t[]){start_us, window.until_ns / NS_PER_US - start_us,
                               thread == PROFILE_NONE ? 0 : thread + 1, name, node, kind},
                  6, row);
}

static void write_marks(struct buffer *out, const struct chronicle *chronicle)
{
    const struct profile *profile = chronicle->profile;
    ARRAY(const char *) names = {0};
    AUTO(map_deinit) struct map index = {0};
    size_t row = 0;
    buffer_text(out, ",\"marks\":[");
    ARRAY_EACH (marker, &profile->markers) {
        uint32_t name = MAP_ROW(&index, marker->name, &names, profile_text(profile, marker->name));
        out->failure |= name == MAP_ABSENT ? -ENOMEM : 0;
        write_mark(out, row++, chronicle_marker_window(marker), marker->thread, name,
                   marker_stack(&chronicle->tracks.tree, marker), marker->kind);
    }
    ARRAY_EACH (burst, &chronicle->bursts.rows)
        write_mark(out, row++, burst->window, burst->thread, burst->function, burst->node,
                   MARK_BURST);
    buffer_text(out, "],\"markNames\":[");
    for (size_t i = 0; i < names.count; i++) {
        buffer_comma(out, i);
        buffer_json(out, json_string(names.items[i]));
    }
    buffer_text(out, "]");
    ARRAY_FREE(&names);
}

static void write_memory(struct buffer *out, const struct memory_curve *memory)
{
    buffer_text(out, ",\"memory\":[");
    for (size_t i = 0; i < memory->points.count; i++) {
        const struct memory_point *point = &memory->points.items[i];
        write_numbers(out,
                      (uint64_t[]){point->time_ns / NS_PER_US, point->bytes[COUNTER_RSS],
                                   point->bytes[COUNTER_USS]},
                      3, i);
    }
    buffer_text(out, "]");
}

/* Where the page was written, as in its heading. */
static json_int_t local_time_of_day_us(uint64_t unix_ns)
{
    struct tm local = clock_local(unix_ns);
    return (local.tm_hour * 3600LL + local.tm_min * 60LL + local.tm_sec) * 1000000 +
           (json_int_t)(unix_ns % NS_PER_S / NS_PER_US);
}

/* Takes `comparison`, which is JSON's null for a plain profile. */
static int write_page(FILE *stream, const struct profile *profile, const char *heading,
                      json_t *comparison, struct error *error)
{
    json_auto_t *diff = comparison;
    AUTO(chronicle_deinit) struct chronicle chronicle;
    const struct tracks *tracks = &chronicle.tracks;
    if (chronicle_init_for_export(&chronicle, profile,
                                  (struct call_tree_options){.by_name = !json_is_null(diff)}) < 0)
        return -ENOMEM;
    if (tracks->tree.nodes.count > HTML_MAX_NODES)
        return error_set(error, -EFBIG,
                         "a page holds at most %d nodes, and this profile has %zu; narrow it with "
                         "--focus or --thread, or choose --format svg",
                         HTML_MAX_NODES, tracks->tree.nodes.count);
    struct buffer out = {stream};
    buffer_text(&out, page_before_data);
    buffer_text(&out, "{");
    buffer_json_members(
        &out,
        json_pack("{ss ss sI s[II] sI sO}", "heading", heading, "unit", amount_unit_name(profile),
                  "unitWeight", (json_int_t)amount_unit_weight(profile), "windowUs",
                  (json_int_t)(tracks->window.since_ns / NS_PER_US),
                  (json_int_t)(tracks->window.until_ns / NS_PER_US), "clockUs",
                  local_time_of_day_us(profile->recording.start_unix_ns), "diff", diff));
    write_names(&out, profile);
    write_tracks(&out, tracks);
    write_labels(&out, profile);
    write_marks(&out, &chronicle);
    write_memory(&out, &chronicle.memory);
    buffer_text(&out, "}");
    buffer_text(&out, page_after_data);
    return buffer_flush(&out);
}

int html_write(FILE *stream, const struct profile *profile, const struct format_options *options,
               struct error *error)
{
    (void)options;
    AUTO_FREE char *heading = heading_text(profile);
    return heading ? write_page(stream, profile, heading, json_null(), error) : -ENOMEM;
}

int html_write_diff(FILE *stream, const struct diff *diff, const struct profile *both,
                    size_t threads_before, const char *heading, struct error *error)
{
    const struct diff_side *sides = diff->sides;
    return write_page(stream, both, heading,
                      json_pack("{sI s[ff] s[ff] sf}", "threadsBefore", (json_int_t)threads_before,
                                "per", sides[DIFF_BEFORE].per, sides[DIFF_AFTER].per, "grain",
                                sides[DIFF_BEFORE].grain, sides[DIFF_AFTER].grain, "z", diff->z),
                      error);
}
