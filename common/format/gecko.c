/* The Firefox Profiler's Gecko format, version 24. Samples have no weights there, so an event
 * becomes one row for each period. */
#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/buffer.h"
#include "common/format/writers.h"
#include "common/profile/track.h"
#include "common/view/heading.h"

#define MAX_SAMPLE_ROWS 5000000 /* beyond that, a row stands for several periods */

struct gecko {
    struct buffer out;
    struct tracks tracks;
    struct rounding rounding;
    uint64_t interval_ns;
    /* The present track's tables, and each node's and function's row in them, plus 1. */
    ARRAY(uint32_t) stacks, frames;
    uint32_t *stack_rows, *frame_rows;
};

static void write_meta(struct gecko *gecko)
{
    static const char *const categories[][2] = {
        [FUNCTION_NAMED] = {"User", "yellow"},
        [FUNCTION_UNNAMED] = {"Unnamed", "blue"},
        [FUNCTION_SYNTHETIC] = {"Other", "grey"},
        [FUNCTION_KERNEL] = {"Kernel", "orange"},
    };
    const struct profile *profile = gecko->tracks.tree.profile;
    struct buffer *out = &gecko->out;
    buffer_text(out, "{\"meta\":{\"version\":24,\"shutdownTime\":null,\"processType\":0,"
                     "\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\"asyncstack\":0,"
                     "\"presymbolicated\":true,\"markerSchema\":[],");
    buffer_json_members(out,
                        json_pack("{sf sf ss}", "interval", (double)gecko->interval_ns / NS_PER_MS,
                                  "startTime", (double)profile->recording.start_unix_ns / NS_PER_MS,
                                  "product", heading_target(profile).text));
    buffer_text(out, ",\"categories\":[");
    for (size_t i = 0; i < LENGTH(categories); i++) {
        buffer_comma(out, i);
        buffer_json(out, json_pack("{ss ss s[s]}", "name", categories[i][0], "color",
                                   categories[i][1], "subcategories", "Other"));
    }
    buffer_text(out, "]},\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[");
}

/* Gives the node and its callers rows, the outermost first. */
static uint32_t stack_row(struct gecko *gecko, uint32_t node)
{
    const struct call_node *nodes = gecko->tracks.tree.nodes.items;
    size_t missing = 0;
    for (uint32_t at = node; at && !gecko->stack_rows[at]; at = nodes[at].parent)
        missing++;
    gecko->out.failure |= ARRAY_RESERVE(&gecko->stacks, gecko->stacks.count + missing);
    if (gecko->out.failure)
        return 0;
    size_t row = gecko->stacks.count += missing;
    for (uint32_t at = node; missing--; at = nodes[at].parent) {
        gecko->stack_rows[at] = (uint32_t)row;
        gecko->stacks.items[--row] = at;
    }
    return gecko->stack_rows[node] - 1;
}

static void write_milliseconds(struct buffer *out, uint64_t ns)
{
    uint64_t us = ns / NS_PER_US;
    char fraction[] = {'.', (char)('0' + us / 100 % 10), (char)('0' + us / 10 % 10),
                       (char)('0' + us % 10)};
    buffer_number(out, us / 1000);
    buffer_add(out, fraction, us % 1000 ? sizeof fraction : 0);
}

static void write_samples(struct gecko *gecko, const struct track *track)
{
    struct buffer *out = &gecko->out;
    buffer_text(
        out, ",\"samples\":{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2},\"data\":[");
    uint64_t written = 0, time_ns = 0;
    for (const struct timeline_event *event = track->first; event < track->end; event++) {
        for (uint64_t left = rounding_next(&gecko->rounding, event->weight); left--; written++) {
            /* The periods of one sample lead up to it. */
            uint64_t lead_ns = MIN(left * gecko->interval_ns, event->time_ns);
            time_ns = track->timed ? MAX(time_ns, event->time_ns - lead_ns)
                                   : written * gecko->interval_ns;
            buffer_text(out, written ? ",[" : "[");
            buffer_number(out, stack_row(gecko, event->node));
            buffer_text(out, ",");
            write_milliseconds(out, time_ns);
            buffer_text(out, ",0]");
        }
    }
    buffer_text(out, "]}");
}

static void write_stacks(struct gecko *gecko)
{
    struct buffer *out = &gecko->out;
    buffer_text(out, ",\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[");
    for (size_t i = 0; i < gecko->stacks.count; i++) {
        const struct call_node *node = &gecko->tracks.tree.nodes.items[gecko->stacks.items[i]];
        if (!gecko->frame_rows[node->function]) {
            out->failure |= ARRAY_PUSH(&gecko->frames, node->function);
            gecko->frame_rows[node->function] = (uint32_t)gecko->frames.count;
        }
        buffer_text(out, i ? ",[" : "[");
        if (node->parent)
            buffer_number(out, gecko->stack_rows[node->parent] - 1);
        buffer_text(out, node->parent ? "," : "null,");
        buffer_number(out, gecko->frame_rows[node->function] - 1);
        buffer_text(out, "]");
    }
    buffer_text(out, "]}");
    while (gecko->stacks.count)
        gecko->stack_rows[gecko->stacks.items[--gecko->stacks.count]] = 0;
}

/* "function (in library)". A leading 0x would be taken for an address, and a parenthesis in the
 * library for its end. */
static json_t *location_of(const struct profile *profile, uint32_t function)
{
    const char *name = profile_function_name(profile, function);
    AUTO_FREE char *library = strdup(profile_function_place(profile, function));
    if (!library)
        return NULL;
    for (char *at = library; (at = strpbrk(at, "()"));)
        *at = *at == '(' ? '[' : ']';
    return json_pack("s++++", strncmp(name, "0x", 2) == 0 ? "_" : "", name, *library ? " (in " : "",
                     library, *library ? ")" : "");
}

static void write_frames(struct gecko *gecko)
{
    const struct profile *profile = gecko->tracks.tree.profile;
    struct buffer *out = &gecko->out;
    buffer_text(out, ",\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,"
                     "\"innerWindowID\":2,\"implementation\":3,\"optimizations\":4,\"line\":5,"
                     "\"column\":6,\"category\":7,\"subcategory\":8},\"data\":[");
    for (size_t i = 0; i < gecko->frames.count; i++) {
        buffer_text(out, i ? ",[" : "[");
        buffer_number(out, i);
        buffer_text(out, ",false,0,null,null,null,null,");
        buffer_number(out, profile->functions.items[gecko->frames.items[i]].kind);
        buffer_text(out, ",0]");
    }
    buffer_text(out, "]},\"stringTable\":[");
    for (size_t i = 0; i < gecko->frames.count; i++) {
        buffer_comma(out, i);
        buffer_json(out, location_of(profile, gecko->frames.items[i]));
        gecko->frame_rows[gecko->frames.items[i]] = 0;
    }
    buffer_text(out, "]");
    gecko->frames.count = 0;
}

static void write_thread(struct gecko *gecko, const struct track *track)
{
    const struct profile *profile = gecko->tracks.tree.profile;
    const struct profile_thread *thread = &profile->threads.items[track->first->thread];
    const struct profile_process *process = &profile->processes.items[thread->process];
    struct buffer *out = &gecko->out;
    buffer_text(out,
                "{\"processType\":\"default\",\"registerTime\":0,\"unregisterTime\":null,"
                "\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,\"phase\":3,"
                "\"category\":4,\"data\":5},\"data\":[]},");
    buffer_json_members(out, json_pack("{ss ss si si}", "name", heading_track(profile, track).text,
                                       "processName", profile_text(profile, process->name), "pid",
                                       process->pid, "tid", thread->tid));
    write_samples(gecko, track);
    write_stacks(gecko);
    write_frames(gecko);
    buffer_text(out, "}");
}

int gecko_write(FILE *stream, const struct profile *profile, const struct format_options *options,
                struct error *error)
{
    (void)options, (void)error;
    uint64_t period = profile->recording.period_ns;
    uint64_t periods = profile_weight(profile) / period / MAX_SAMPLE_ROWS + 1;
    struct gecko gecko = {
        .out = {stream},
        .rounding = rounding_start(period * periods),
        .interval_ns = profile->recording.unit == UNIT_NANOSECONDS ? period * periods : NS_PER_MS,
    };
    int result = tracks_init(&gecko.tracks, profile, (struct call_tree_options){0});
    gecko.stack_rows = calloc(gecko.tracks.tree.nodes.count + 1, sizeof *gecko.stack_rows);
    gecko.frame_rows = calloc(profile->functions.count + 1, sizeof *gecko.frame_rows);
    if (!result && gecko.stack_rows && gecko.frame_rows) {
        write_meta(&gecko);
        size_t count = 0;
        for (struct track track = {0}; tracks_next(&gecko.tracks, &track); count++) {
            buffer_comma(&gecko.out, count);
            write_thread(&gecko, &track);
        }
        buffer_text(&gecko.out, "]}\n");
        result = buffer_flush(&gecko.out);
    } else {
        result = -ENOMEM;
    }
    tracks_deinit(&gecko.tracks);
    ARRAY_FREE(&gecko.stacks);
    ARRAY_FREE(&gecko.frames);
    free(gecko.stack_rows);
    free(gecko.frame_rows);
    return result;
}
