/* The Firefox Profiler's Gecko format, version 24: a document for the first process, which holds
 * one for each other. Samples have no weights there, so an event becomes one row for each period.
 */
#include "common/format/gecko.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/writers.h"
#include "common/view/heading.h"

#define MAX_SAMPLE_ROWS 5000000 /* beyond that, a row stands for several periods */

/* Waiting is cheap to record and dear to list. A track may have this many rows for each one of
 * running time, and its part of the spare ones. Past that, its rows stand for longer. */
#define ROWS_PER_RUNNING_ROW 10
#define SPARE_ROWS 500000
#define MIN_SPARE_ROWS_A_TRACK 16

/* The Profiler knows a process's main thread by this name, and shows the process's in its place. */
#define MAIN_THREAD "GeckoMain"

struct entry {
    uint32_t process, thread;
    struct track track; /* without events for a thread that has none */
    bool first;         /* of its thread, so it has the markers */
};

struct document {
    struct gecko gecko;
    ARRAY(struct entry) entries;            /* by process, then by thread */
    ARRAY(struct profile_counter) counters; /* by process, kind and time */
    size_t next_entry, next_counter;
    struct rounding rounding;
    uint64_t interval_ns, spare_rows;
};

static void write_meta(struct document *document)
{
    static const char *const categories[][2] = {
        [FUNCTION_NAMED] = {"User", "yellow"},    [FUNCTION_UNNAMED] = {"Unnamed", "blue"},
        [FUNCTION_SYNTHETIC] = {"Other", "grey"}, [FUNCTION_KERNEL] = {"Kernel", "orange"},
        [GECKO_RUNNABLE] = {"Runnable", "brown"}, [GECKO_BLOCKED] = {"Blocked", "lightblue"},
        [GECKO_MARKER] = {"Marker", "green"},     [GECKO_STALL] = {"Stall", "red"},
        [GECKO_BURST] = {"Burst", "magenta"},     [GECKO_LABEL] = {"Label", "purple"},
    };
    const struct profile *profile = document->gecko.chronicle.profile;
    struct buffer *out = &document->gecko.out;
    buffer_text(out, "{\"meta\":{\"version\":24,\"shutdownTime\":null,\"processType\":0,"
                     "\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\"asyncstack\":0,"
                     "\"presymbolicated\":true,\"markerSchema\":");
    buffer_text(out, gecko_marker_schema);
    buffer_text(out, ",");
    buffer_json_members(out, json_pack("{sf sf ss}", "interval",
                                       (double)document->interval_ns / NS_PER_MS, "startTime",
                                       (double)profile->recording.start_unix_ns / NS_PER_MS,
                                       "product", heading_target(profile).text));
    buffer_text(out, ",\"categories\":[");
    for (size_t i = 0; i < LENGTH(categories); i++) {
        buffer_comma(out, i);
        buffer_json(out, json_pack("{ss ss s[s]}", "name", categories[i][0], "color",
                                   categories[i][1], "subcategories", "Other"));
    }
    buffer_text(out, "]},\"libs\":[],\"pausedRanges\":[]");
}

/* For how long the thread has not answered. `at` moves through its marks. */
static uint64_t stalled_for_ns(const struct gecko *gecko, uint32_t thread, size_t *at,
                               uint64_t time_ns)
{
    for (; *at < gecko->first_marks[thread + 1]; ++*at) {
        const struct profile_marker *marker = &gecko->marks.items[*at].marker;
        if (marker->kind == MARKER_STALL && marker->time_ns + marker->duration_ns >= time_ns)
            return time_ns - MIN(time_ns, marker->time_ns);
    }
    return 0;
}

static void write_samples(struct document *document, const struct entry *entry, uint64_t stride)
{
    struct gecko *gecko = &document->gecko;
    struct buffer *out = &gecko->out;
    const struct track *track = &entry->track;
    struct rounding own = rounding_start(document->rounding.step * stride);
    struct rounding *rounding = stride == 1 ? &document->rounding : &own;
    buffer_text(
        out, ",\"samples\":{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2},\"data\":[");
    uint64_t written = 0, time_ns = 0, interval_ns = document->interval_ns * stride;
    size_t mark = track->timed ? gecko->first_marks[entry->thread] : 0;
    for (const struct timeline_event *event = track->first; event != track->end; event++) {
        uint64_t rows = rounding_next(rounding, event->weight);
        for (uint64_t row = 0; row < rows; row++, written++) {
            if (!track->timed)
                time_ns = written * interval_ns;
            else if (event->state != STATE_RUNNING)
                time_ns = MAX(time_ns, event->time_ns + event->weight / rows * row);
            else /* the periods of one sample lead up to it */
                time_ns = MAX(time_ns,
                              event->time_ns - MIN((rows - 1 - row) * interval_ns, event->time_ns));
            buffer_text(out, written ? ",[" : "[");
            buffer_number(out, gecko_stack_row(gecko, event->node));
            buffer_text(out, ",");
            gecko_milliseconds(out, time_ns);
            buffer_text(out, ",");
            gecko_milliseconds(
                out, track->timed ? stalled_for_ns(gecko, entry->thread, &mark, time_ns) : 0);
            buffer_text(out, "]");
        }
    }
    buffer_text(out, "]}");
}

/* How many of the usual rows each of its own stands for. */
static uint64_t stride_of(const struct document *document, const struct track *track)
{
    uint64_t all = 0, running = 0, step = document->rounding.step;
    for (const struct timeline_event *event = track->first; event != track->end; event++) {
        all += event->weight;
        running += event->state == STATE_RUNNING ? event->weight : 0;
    }
    return howmany(all / step, running / step * ROWS_PER_RUNNING_ROW + document->spare_rows) ?: 1;
}

static bool is_main(const struct profile *profile, const struct entry *entry)
{
    return entry->first && profile->threads.items[entry->thread].main;
}

/* Without a thread, it is an empty main one, which a process needs for its counters to be shown. */
static void write_thread(struct document *document, const struct entry *entry)
{
    struct gecko *gecko = &document->gecko;
    const struct profile *profile = gecko->chronicle.profile;
    const struct profile_process *process = &profile->processes.items[entry->process];
    bool real = entry->thread != PROFILE_NONE, main = !real || is_main(profile, entry);
    struct profile_thread thread =
        real ? profile->threads.items[entry->thread] : (struct profile_thread){.tid = process->pid};
    uint64_t stride = stride_of(document, &entry->track);
    char remark[80] = "";
    if (stride > 1)
        snprintf(remark, sizeof remark, ", %s a sample",
                 amount_time((double)(document->interval_ns * stride)).text);
    struct label name = main                 ? (struct label){MAIN_THREAD}
                        : entry->track.first ? heading_track(profile, &entry->track)
                                             : heading_thread(profile, entry->thread);
    buffer_text(&gecko->out, "{\"processType\":\"default\",");
    buffer_json_members(
        &gecko->out,
        json_pack("{ss+ ss+ si si sf so}", "name", name.text, main ? "" : remark, "processName",
                  profile_text(profile, process->name), main ? remark : "", "pid", process->pid,
                  "tid", thread.tid, "registerTime", (double)thread.start_ns / NS_PER_MS,
                  "unregisterTime",
                  thread.exit_ns ? json_real((double)thread.exit_ns / NS_PER_MS) : json_null()));
    write_samples(document, entry, stride);
    gecko_write_markers(gecko, entry->first ? entry->thread : PROFILE_NONE, &entry->track);
    gecko_write_tables(gecko);
    buffer_text(&gecko->out, "}");
}

/* The readings of one process and kind. The format has each one's change. */
static void write_counter(struct document *document)
{
    static const char *const names[][2] = {
        [COUNTER_RSS] = {"RSS", "Resident memory"},
        [COUNTER_USS] = {"USS", "Resident memory that no other process shares"}};
    struct buffer *out = &document->gecko.out;
    const struct profile_counter *counters = document->counters.items;
    const struct profile_counter *first = &counters[document->next_counter], *at = first;
    buffer_text(out, "{");
    buffer_json_members(out, json_pack("{ss ss ss}", "name", names[first->kind][0], "category",
                                       "Memory", "description", names[first->kind][1]));
    buffer_text(out, ",\"sample_groups\":[{\"id\":0,\"samples\":{\"schema\":{\"time\":0,"
                     "\"number\":1,\"count\":2},\"data\":[");
    for (uint64_t bytes = 0; at < counters + document->counters.count &&
                             at->process == first->process && at->kind == first->kind;
         bytes = at++->bytes) {
        buffer_text(out, at == first ? "[" : ",[");
        gecko_milliseconds(out, at->time_ns);
        buffer_text(out, at->bytes < bytes ? ",0,-" : ",0,");
        buffer_number(out, MAX(at->bytes, bytes) - MIN(at->bytes, bytes));
        buffer_text(out, "]");
    }
    buffer_text(out, "]}}]}");
    document->next_counter = (size_t)(at - counters);
}

/* Leaves its list of other processes open. */
static void begin_process(struct document *document, uint32_t process)
{
    struct buffer *out = &document->gecko.out;
    write_meta(document);
    buffer_text(out, ",\"counters\":[");
    size_t counters = 0, threads = 0;
    while (document->next_counter < document->counters.count &&
           document->counters.items[document->next_counter].process == process) {
        buffer_comma(out, counters++);
        write_counter(document);
    }
    buffer_text(out, "],\"threads\":[");
    bool has_main = false;
    while (document->next_entry < document->entries.count &&
           document->entries.items[document->next_entry].process == process) {
        const struct entry *entry = &document->entries.items[document->next_entry++];
        has_main |= is_main(document->gecko.chronicle.profile, entry);
        buffer_comma(out, threads++);
        write_thread(document, entry);
    }
    if (counters && !has_main) {
        buffer_comma(out, threads);
        write_thread(document, &(struct entry){process, PROFILE_NONE});
    }
    buffer_text(out, "],\"processes\":[");
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return ORDER(a->process, b->process) ?: ORDER(a->thread, b->thread) ?: ORDER(b->first, a->first);
}

static int compare_counters(const void *left, const void *right)
{
    const struct profile_counter *a = left, *b = right;
    return ORDER(a->process, b->process) ?: ORDER(a->kind, b->kind) ?: ORDER(a->time_ns, b->time_ns);
}

static int list_entries(struct document *document)
{
    const struct profile *profile = document->gecko.chronicle.profile;
    const struct tracks *tracks = &document->gecko.chronicle.tracks;
    struct track track = {0};
    bool more = tracks_next(tracks, &track);
    int result = ARRAY_COPY(&document->counters, &profile->counters);
    for (uint32_t thread = 0; thread < profile->threads.count; thread++) {
        struct entry entry = {profile->threads.items[thread].process, thread, .first = true};
        if (!more || track.first->thread != thread || track.remainder) {
            const size_t *marks = &document->gecko.first_marks[thread];
            bool alone = more && track.first->thread == thread && marks[0] == marks[1];
            if (!alone)
                result |= ARRAY_PUSH(&document->entries, entry);
            entry.first = false;
        }
        for (; more && track.first->thread == thread; more = tracks_next(tracks, &track)) {
            entry.track = track;
            result |= ARRAY_PUSH(&document->entries, entry);
            entry.first = false;
        }
    }
    ARRAY_SORT(&document->entries, compare_entries);
    ARRAY_SORT(&document->counters, compare_counters);
    return result;
}

static void choose_rows(struct document *document)
{
    const struct profile *profile = document->gecko.chronicle.profile;
    uint64_t grain = profile_grain(profile), all = 0, running = 0;
    ARRAY_EACH (event, &document->gecko.chronicle.tracks.timeline.events) {
        all += event->weight;
        running += event->state == STATE_RUNNING ? event->weight : 0;
    }
    uint64_t wanted = running > all / ROWS_PER_RUNNING_ROW ? all : running * ROWS_PER_RUNNING_ROW;
    uint64_t step = grain * (wanted / grain / MAX_SAMPLE_ROWS + 1);
    document->rounding = rounding_start(step);
    document->interval_ns = profile->recording.unit == UNIT_NANOSECONDS ? step : NS_PER_MS;
    document->spare_rows =
        (all - running) / step <= SPARE_ROWS
            ? SPARE_ROWS
            : MAX(SPARE_ROWS / (document->entries.count ?: 1), MIN_SPARE_ROWS_A_TRACK);
}

static void document_deinit(struct document *document)
{
    gecko_markers_deinit(&document->gecko);
    gecko_tables_deinit(&document->gecko);
    chronicle_deinit(&document->gecko.chronicle);
    ARRAY_FREE(&document->entries);
    ARRAY_FREE(&document->counters);
}

int gecko_write(FILE *stream, const struct profile *profile, const struct format_options *options,
                struct error *error)
{
    (void)options, (void)error;
    AUTO(document_deinit) struct document document = {.gecko.out = {stream}};
    struct gecko *gecko = &document.gecko;
    if (chronicle_init_for_export(&gecko->chronicle, profile, (struct call_tree_options){0}) < 0 ||
        gecko_tables_init(gecko) < 0 || gecko_markers_init(gecko) < 0 ||
        list_entries(&document) < 0)
        return -ENOMEM;
    choose_rows(&document);
    begin_process(&document, 0);
    for (uint32_t process = 1; process < profile->processes.count; process++) {
        buffer_comma(&gecko->out, process - 1);
        begin_process(&document, process);
        buffer_text(&gecko->out, "]}");
    }
    buffer_text(&gecko->out, "]}\n");
    return buffer_flush(&gecko->out);
}
