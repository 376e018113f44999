#include "common/format/html.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/buffer.h"
#include "common/format/writers.h"
#include "common/profile/track.h"
#include "common/view/amount.h"
#include "common/view/heading.h"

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
        write_numbers(out, (uint64_t[]){event->node, event->thread, time, event->weight}, 4, i);
    }
    buffer_text(out, "]");
}

/* Takes `comparison`, which is JSON's null for a plain profile. */
static int write_page(FILE *stream, const struct profile *profile, const char *heading,
                      json_t *comparison, struct error *error)
{
    json_auto_t *diff = comparison;
    AUTO(tracks_deinit) struct tracks tracks;
    if (tracks_init(&tracks, profile, (struct call_tree_options){.by_name = !json_is_null(diff)}) <
        0)
        return -ENOMEM;
    if (tracks.tree.nodes.count > HTML_MAX_NODES)
        return error_set(error, -EFBIG,
                         "a page holds at most %d nodes, and this profile has %zu; narrow it with "
                         "--focus or --thread, or choose --format svg",
                         HTML_MAX_NODES, tracks.tree.nodes.count);
    struct buffer out = {stream};
    buffer_text(&out, page_before_data);
    buffer_text(&out, "{");
    buffer_json_members(
        &out, json_pack("{ss ss sI sI sO}", "heading", heading, "unit", amount_unit_name(profile),
                        "unitWeight", (json_int_t)amount_unit_weight(profile), "durationUs",
                        (json_int_t)(profile->recording.duration_ns / NS_PER_US), "diff", diff));
    write_names(&out, profile);
    write_tracks(&out, &tracks);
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
