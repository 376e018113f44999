/* speedscope's own format: a sampled profile for each track. */
#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/version.h"
#include "common/format/buffer.h"
#include "common/format/writers.h"
#include "common/profile/track.h"
#include "common/view/amount.h"
#include "common/view/heading.h"
#include "common/view/json_report.h"

static void write_frames(struct buffer *out, const struct profile *profile)
{
    buffer_text(out, ",\"shared\":{\"frames\":[");
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        const char *file = profile_text(profile, profile->functions.items[i].file);
        file = *file ? file : profile_function_place(profile, i);
        buffer_comma(out, i);
        buffer_json(out, json_pack("{ss ss*}", "name", profile_function_name(profile, i), "file",
                                   *file ? file : NULL));
    }
    buffer_text(out, "]}");
}

static void write_stacks(struct buffer *out, const struct call_tree *tree,
                         const struct track *track)
{
    ARRAY(uint32_t) stack = {0};
    buffer_text(out, ",\"samples\":[");
    for (const struct timeline_event *event = track->first; event < track->end; event++) {
        for (uint32_t at = event->node; at; at = tree->nodes.items[at].parent)
            out->failure |= ARRAY_PUSH(&stack, tree->nodes.items[at].function);
        buffer_text(out, event == track->first ? "[" : ",[");
        for (size_t i = 0; stack.count; i++) {
            buffer_comma(out, i);
            buffer_number(out, stack.items[--stack.count]);
        }
        buffer_text(out, "]");
    }
    buffer_text(out, "]");
    ARRAY_FREE(&stack);
}

static uint64_t weight_of(const struct track *track)
{
    uint64_t weight = 0;
    for (const struct timeline_event *event = track->first; event < track->end; event++)
        weight += event->weight;
    return weight;
}

static void write_track(struct buffer *out, const struct tracks *tracks, const struct track *track)
{
    const struct profile *profile = tracks->tree.profile;
    const char *unit = profile->recording.unit == UNIT_SAMPLES ? "none" : amount_unit_name(profile);
    buffer_text(out, "{");
    buffer_json_members(out,
                        json_pack("{ss ss ss si so}", "type", "sampled", "name",
                                  heading_track(profile, track).text, "unit", unit, "startValue", 0,
                                  "endValue", json_report_weight(profile, weight_of(track))));
    write_stacks(out, &tracks->tree, track);
    buffer_text(out, ",\"weights\":[");
    for (const struct timeline_event *event = track->first; event < track->end; event++) {
        buffer_comma(out, (size_t)(event - track->first));
        if (amount_unit_weight(profile) == 1)
            buffer_number(out, event->weight);
        else
            buffer_json(out, json_report_weight(profile, event->weight));
    }
    buffer_text(out, "]}");
}

int speedscope_write(FILE *stream, const struct profile *profile,
                     const struct format_options *options, struct error *error)
{
    (void)options, (void)error;
    AUTO(tracks_deinit) struct tracks tracks;
    if (tracks_init(&tracks, profile, (struct call_tree_options){0}) < 0)
        return -ENOMEM;
    struct buffer out = {stream};
    buffer_text(&out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                      "\"exporter\":\"profd " PROFD_VERSION "\",\"name\":");
    buffer_json(&out, json_string(heading_target(profile).text));
    write_frames(&out, profile);
    buffer_text(&out, ",\"profiles\":[");
    size_t count = 0, busiest = 0;
    uint64_t most = 0;
    for (struct track track = {0}; tracks_next(&tracks, &track); count++) {
        buffer_comma(&out, count);
        write_track(&out, &tracks, &track);
        if (weight_of(&track) > most)
            most = weight_of(&track), busiest = count;
    }
    if (!count)
        buffer_text(&out, "{\"type\":\"sampled\",\"name\":\"no samples\",\"unit\":\"none\","
                          "\"startValue\":0,\"endValue\":0,\"samples\":[],\"weights\":[]}");
    buffer_text(&out, "],\"activeProfileIndex\":");
    buffer_number(&out, busiest);
    buffer_text(&out, "}\n");
    return buffer_flush(&out);
}
