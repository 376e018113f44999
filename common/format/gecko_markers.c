/* Markers, stalls, bursts and stretches of labelled time, all as Gecko's markers. */
#include <errno.h>
#include <sys/param.h>

#include "common/format/gecko.h"
#include "common/view/heading.h"

#define DISPLAY "\"display\":[\"marker-chart\",\"marker-table\""
#define OVERVIEW DISPLAY ",\"timeline-overview\"]"

const char gecko_marker_schema[] =
    "[{\"name\":\"Marker\"," OVERVIEW ",\"data\":[]},"
    "{\"name\":\"Unfinished\"," OVERVIEW ",\"tableLabel\":\"not seen to end\",\"data\":[]},"
    "{\"name\":\"Stall\"," OVERVIEW ",\"data\":[]},"
    "{\"name\":\"Burst\"," OVERVIEW ",\"data\":[]},"
    "{\"name\":\"Label\"," DISPLAY "],\"data\":[]}]";

static int compare_marks(const void *left, const void *right)
{
    const struct profile_marker *a = left, *b = right;
    return ORDER(a->thread, b->thread)
               ?: ORDER(a->time_ns, b->time_ns) ?: ORDER(b->duration_ns, a->duration_ns);
}

/* A marker from outside goes to the target's main thread, or the first that is left. */
static uint32_t foremost_thread(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->threads.count; i++)
        if (profile->threads.items[i].main && !profile->threads.items[i].process)
            return i;
    return 0;
}

int gecko_markers_init(struct gecko *gecko)
{
    const struct chronicle *chronicle = &gecko->chronicle;
    const struct profile *profile = chronicle->profile;
    gecko->first_marks = calloc(profile->threads.count + 2, sizeof *gecko->first_marks);
    int result = gecko->first_marks ? 0 : -ENOMEM;
    uint32_t foremost = foremost_thread(profile);
    ARRAY_EACH (marker, &profile->markers) {
        struct gecko_mark mark = {*marker};
        mark.marker.thread = marker->thread == PROFILE_NONE ? foremost : marker->thread;
        mark.marker.node = marker_stack(&chronicle->tracks.tree, marker);
        result |= ARRAY_PUSH(&gecko->marks, mark);
    }
    ARRAY_EACH (burst, &chronicle->bursts.rows) {
        struct profile_marker marker = {burst->window.since_ns,
                                        burst->window.until_ns - burst->window.since_ns,
                                        burst->thread, .node = burst->node, MARKER_INTERVAL};
        result |= ARRAY_PUSH(&gecko->marks, (struct gecko_mark){marker, burst});
    }
    if (result < 0)
        return result;
    ARRAY_SORT(&gecko->marks, compare_marks);
    ARRAY_EACH (mark, &gecko->marks)
        gecko->first_marks[mark->marker.thread + 1]++;
    for (size_t i = 1; i <= profile->threads.count; i++)
        gecko->first_marks[i] += gecko->first_marks[i - 1];
    return 0;
}

void gecko_markers_deinit(struct gecko *gecko)
{
    ARRAY_FREE(&gecko->marks);
    free(gecko->first_marks);
}

/* Leaves its data open. */
static void begin_row(struct buffer *out, size_t *count, uint32_t name, struct time_window window,
                      bool instant, enum gecko_category category, const char *type)
{
    buffer_text(out, (*count)++ ? ",[" : "[");
    buffer_number(out, name);
    buffer_text(out, ",");
    gecko_milliseconds(out, window.since_ns);
    buffer_text(out, instant ? ",null" : ",");
    if (!instant)
        gecko_milliseconds(out, window.until_ns);
    buffer_text(out, instant ? ",0," : ",1,");
    buffer_number(out, category);
    buffer_text(out, ",{\"type\":\"");
    buffer_text(out, type);
    buffer_text(out, "\"");
}

/* A backtrace is a thread of one sample, whose stack is a row of the marker's own thread. */
static void write_backtrace(struct gecko *gecko, const struct profile_marker *marker)
{
    struct buffer *out = &gecko->out;
    buffer_text(out, ",\"stack\":{\"tid\":");
    buffer_number(out, (uint32_t)gecko->chronicle.profile->threads.items[marker->thread].tid);
    buffer_text(out, ",\"samples\":{\"schema\":{\"stack\":0,\"time\":1},\"data\":[[");
    buffer_number(out, gecko_stack_row(gecko, marker->node));
    buffer_text(out, ",");
    gecko_milliseconds(out, marker->time_ns);
    buffer_text(out, "]]}}");
}

static void write_mark(struct gecko *gecko, size_t *count, const struct gecko_mark *mark)
{
    const struct profile *profile = gecko->chronicle.profile;
    const struct profile_marker *marker = &mark->marker;
    enum gecko_category category = mark->burst                    ? GECKO_BURST
                                   : marker->kind == MARKER_STALL ? GECKO_STALL
                                                                  : GECKO_MARKER;
    uint64_t key = map_key(category, mark->burst ? mark->burst->function : marker->name);
    uint32_t name = gecko_find_string(gecko, key);
    if (name == MAP_ABSENT)
        name = gecko_add_string(
            gecko, key,
            mark->burst
                ? json_pack("s+", "Burst: ", profile_function_name(profile, mark->burst->function))
                : json_string(profile_text(profile, marker->name)));
    static const char *const types[] = {[MARKER_INSTANT] = "Marker",
                                        [MARKER_INTERVAL] = "Marker",
                                        [MARKER_UNFINISHED] = "Unfinished",
                                        [MARKER_STALL] = "Stall"};
    begin_row(&gecko->out, count, name, chronicle_marker_window(marker),
              marker->kind == MARKER_INSTANT, category,
              mark->burst ? "Burst" : types[marker->kind]);
    if (marker->node)
        write_backtrace(gecko, marker);
    buffer_text(&gecko->out, "}]");
}

static void write_label_set(struct gecko *gecko, size_t *count, uint32_t set,
                            struct time_window window)
{
    const struct profile *profile = gecko->chronicle.profile;
    for (; set; set = profile->labels.items[set - 1].rest) {
        const struct profile_label *label = &profile->labels.items[set - 1];
        uint64_t key = map_key(GECKO_LABEL, set);
        uint32_t name = gecko_find_string(gecko, key);
        if (name == MAP_ABSENT)
            name = gecko_add_string(
                gecko, key, json_string(heading_pair(profile, label->key, label->value).text));
        begin_row(&gecko->out, count, name, window, false, GECKO_LABEL, "Label");
        buffer_text(&gecko->out, "}]");
    }
}

/* A stretch ends where the labels change, or where the thread has no sample for a while. */
static void write_labels(struct gecko *gecko, size_t *count, const struct track *track)
{
    const struct profile *profile = gecko->chronicle.profile;
    for (const struct timeline_event *event = track->first; event < track->end;) {
        uint32_t set = event->labels;
        struct time_window window = timeline_event_span(profile, event);
        for (event++; event < track->end && event->labels == set; event++) {
            struct time_window next = timeline_event_span(profile, event);
            if (next.since_ns > window.until_ns + profile->recording.period_ns)
                break;
            window.until_ns = MAX(window.until_ns, next.until_ns);
        }
        write_label_set(gecko, count, set, window);
    }
}

void gecko_write_markers(struct gecko *gecko, uint32_t thread, const struct track *track)
{
    buffer_text(&gecko->out, ",\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,"
                             "\"phase\":3,\"category\":4,\"data\":5},\"data\":[");
    size_t count = 0;
    if (thread != PROFILE_NONE)
        for (size_t i = gecko->first_marks[thread]; i < gecko->first_marks[thread + 1]; i++)
            write_mark(gecko, &count, &gecko->marks.items[i]);
    if (track->timed && gecko->chronicle.profile->labels.count)
        write_labels(gecko, &count, track);
    buffer_text(&gecko->out, "]}");
}
