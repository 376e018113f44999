#include "common/view/activity.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/profile/moment.h"

#define TEXT_STEPS 20
#define JSON_STEPS 120
#define MIN_PERIODS_A_STEP 2
#define FIGURE_COLUMNS 10
#define BAR "####################"
#define BURST_COLUMNS 12

struct step {
    struct time_window window;
    uint64_t weights[STATE_COUNT];
    uint64_t bytes[COUNTER_KINDS]; /* the most in that time */
    const struct burst *burst;     /* the heaviest that begins there */
};

struct activity {
    uint64_t step_ns, phase_ns; /* how far a step is gone when the window begins */
    struct time_window window;
    size_t count;
    struct step steps[JSON_STEPS + 2];
};

static uint64_t round_step_ns(uint64_t least_ns)
{
    static const uint64_t steps_ms[] = {
        1,    2,     5,     10,    20,     50,     100,    200,     500,     1000,    2000,
        5000, 10000, 30000, 60000, 120000, 300000, 600000, 1800000, 3600000, 7200000, 21600000};
    for (size_t i = 0; i < LENGTH(steps_ms); i++)
        if (steps_ms[i] * NS_PER_MS >= least_ns)
            return steps_ms[i] * NS_PER_MS;
    return roundup(least_ns, NS_PER_DAY / 2);
}

static struct step *step_at(struct activity *activity, uint64_t time_ns)
{
    uint64_t offset_ns = MAX(time_ns, activity->window.since_ns) - activity->window.since_ns;
    return &activity->steps[MIN((offset_ns + activity->phase_ns) / activity->step_ns,
                                activity->count - 1)];
}

static void add_events(struct activity *activity, const struct chronicle *chronicle)
{
    ARRAY_EACH (event, &chronicle->tracks.timeline.events) {
        if (event->time_ns == TIMELINE_UNTIMED)
            continue;
        struct time_window span = timeline_event_span(chronicle->profile, event);
        struct step *step = step_at(activity, span.since_ns),
                    *last = step_at(activity, span.until_ns);
        uint64_t left = event->weight;
        for (; step < last; step++) {
            uint64_t part = step->window.until_ns - MAX(step->window.since_ns, span.since_ns);
            step->weights[event->state] += part;
            left -= part;
        }
        last->weights[event->state] += left;
    }
}

static void add_memory(struct activity *activity, const struct memory_curve *memory)
{
    for (size_t i = 0; i < memory->points.count; i++) {
        const struct memory_point *point = &memory->points.items[i];
        struct step *last =
            step_at(activity, i + 1 < memory->points.count ? point[1].time_ns - 1 : INT64_MAX);
        for (struct step *step = step_at(activity, point->time_ns); step <= last; step++)
            for (int kind = 0; kind < COUNTER_KINDS; kind++)
                step->bytes[kind] = MAX(step->bytes[kind], point->bytes[kind]);
    }
}

static void activity_init(struct activity *activity, const struct chronicle *chronicle,
                          size_t most_steps)
{
    const struct profile_recording *recording = &chronicle->profile->recording;
    struct time_window window = chronicle->tracks.window;
    uint64_t length_ns = window.until_ns - window.since_ns;
    uint64_t step_ns =
        round_step_ns(MAX(length_ns / most_steps + 1, MIN_PERIODS_A_STEP * recording->period_ns));
    uint64_t phase_ns = (recording->start_unix_ns + window.since_ns) % step_ns;
    *activity = (struct activity){step_ns, phase_ns, window,
                                  length_ns ? howmany(length_ns + phase_ns, step_ns) : 0};
    for (size_t i = 0; i < activity->count; i++)
        activity->steps[i].window = (struct time_window){
            window.since_ns + (i ? i * step_ns - phase_ns : 0),
            MIN(window.since_ns + (i + 1) * step_ns - phase_ns, window.until_ns)};
    if (!activity->count)
        return;
    add_events(activity, chronicle);
    add_memory(activity, &chronicle->memory);
    for (size_t i = chronicle->bursts.rows.count; i-- > 0;) {
        const struct burst *burst = &chronicle->bursts.rows.items[i];
        step_at(activity, burst->window.since_ns)->burst = burst;
    }
}

/* Threads in that state on average; for other weights than time, their sum. */
static double level_of(const struct profile *profile, const struct step *step,
                       enum profile_state state)
{
    uint64_t length_ns = step->window.until_ns - step->window.since_ns;
    return (double)step->weights[state] /
           (profile->recording.unit == UNIT_NANOSECONDS ? (double)length_ns : 1);
}

/* In the order in which they are shown. */
enum column {
    COLUMN_BAR,
    COLUMN_RUNNABLE,
    COLUMN_BLOCKED,
    COLUMN_RSS,
    COLUMN_USS,
    COLUMN_BURST,
    COLUMN_COUNT,
};

/* Gives a width to those that have something to show, while there is room. */
static void choose_columns(const struct chronicle *chronicle, size_t room, int widths[COLUMN_COUNT])
{
    bool waits = chronicle->profile->recording.reweighed && chronicle->profile->waits.count;
    const struct {
        enum column column;
        size_t width;
    } wishes[] = {
        {COLUMN_BURST, chronicle->bursts.rows.count ? BURST_COLUMNS : 0},
        {COLUMN_RSS, chronicle->memory.peak_bytes[COUNTER_RSS] ? FIGURE_COLUMNS : 0},
        {COLUMN_BLOCKED, waits ? FIGURE_COLUMNS - 1 : 0},
        {COLUMN_RUNNABLE, waits ? FIGURE_COLUMNS - 1 : 0},
        {COLUMN_USS, chronicle->memory.peak_bytes[COUNTER_USS] ? FIGURE_COLUMNS : 0},
        {COLUMN_BAR, sizeof BAR / 2},
        {COLUMN_BAR, sizeof BAR / 2 + 1},
    };
    for (size_t i = 0; i < LENGTH(wishes); i++) {
        size_t width = wishes[i].width <= room ? wishes[i].width : 0;
        widths[wishes[i].column] += (int)width;
        room -= width;
    }
    widths[COLUMN_BURST] += widths[COLUMN_BURST] ? (int)room : 0;
}

static void print_cells(FILE *stream, const char *const cells[COLUMN_COUNT],
                        const int widths[COLUMN_COUNT])
{
    int last = COLUMN_BURST;
    while (last >= 0 && (!widths[last] || !*cells[last]))
        last--;
    for (int i = 0; i <= last; i++) {
        if (!widths[i])
            continue;
        if (i == COLUMN_BAR)
            fprintf(stream, " %-*s", i == last ? 0 : widths[i] - 1, cells[i]);
        else
            fprintf(stream, "%*s", i == COLUMN_BURST ? 2 : widths[i],
                    i == COLUMN_BURST ? "" : cells[i]);
    }
    if (last == COLUMN_BURST)
        text_write_fitted(stream, cells[last], (size_t)widths[last] - 2);
}

void activity_print(const struct screen *screen, const struct chronicle *chronicle, size_t columns)
{
    const struct profile *profile = chronicle->profile;
    struct activity activity;
    activity_init(&activity, chronicle, TEXT_STEPS);
    bool cores = profile->recording.unit == UNIT_NANOSECONDS;
    double most = 1;
    for (size_t i = 0; i < activity.count; i++)
        most = MAX(most, level_of(profile, &activity.steps[i], STATE_RUNNING));
    enum clock_form form = amount_clock_form(activity.window.until_ns - activity.window.since_ns);
    int clock_width = (int)strlen(amount_clock(profile, 0, form).text);
    int load_width = cores ? 7 : FIGURE_COLUMNS, widths[COLUMN_COUNT] = {0};
    choose_columns(chronicle, columns - MIN(columns, (size_t)(clock_width + load_width)), widths);
    screen_style(screen, STYLE_BOLD);
    fprintf(screen->stream, "%-*s%*s", clock_width, "Time", load_width, cores ? "Cores" : "Amount");
    print_cells(screen->stream, (const char *[]){"", "Runnable", "Blocked", "RSS", "USS", "Burst"},
                widths);
    screen_style(screen, STYLE_PLAIN);
    fputc('\n', screen->stream);
    for (const struct step *step = activity.steps; step < activity.steps + activity.count; step++) {
        char levels[STATE_COUNT][32];
        for (int state = 0; state < STATE_COUNT; state++)
            snprintf(levels[state], sizeof levels[state], "%.2f", level_of(profile, step, state));
        double level = level_of(profile, step, STATE_RUNNING);
        fprintf(screen->stream, "%s%*s", amount_clock(profile, step->window.since_ns, form).text,
                load_width, cores ? levels[STATE_RUNNING] : amount_weight(profile, level).text);
        size_t marks = (size_t)(level / most * MAX(widths[COLUMN_BAR] - 1, 0) + 0.5);
        struct amount rss = amount_bytes((double)step->bytes[COUNTER_RSS]);
        struct amount uss = amount_bytes((double)step->bytes[COUNTER_USS]);
        const char *cells[] = {&BAR[strlen(BAR) - marks],
                               levels[STATE_RUNNABLE],
                               levels[STATE_BLOCKED],
                               step->bytes[COUNTER_RSS] ? rss.text : "-",
                               step->bytes[COUNTER_USS] ? uss.text : "-",
                               step->burst ? profile_function_name(profile, step->burst->function)
                                           : ""};
        print_cells(screen->stream, cells, widths);
        fputc('\n', screen->stream);
    }
}

void activity_write_json(struct json_report *report, const struct chronicle *chronicle)
{
    struct activity activity;
    activity_init(&activity, chronicle, JSON_STEPS);
    json_report_list(report, "activity");
    for (const struct step *step = activity.steps; step < activity.steps + activity.count; step++)
        json_report_row(report,
                        json_pack("{sI sI sI sI sI sI sI}", "time_ns",
                                  (json_int_t)step->window.since_ns, "duration_ns",
                                  (json_int_t)(step->window.until_ns - step->window.since_ns),
                                  "running", (json_int_t)step->weights[STATE_RUNNING], "runnable",
                                  (json_int_t)step->weights[STATE_RUNNABLE], "blocked",
                                  (json_int_t)step->weights[STATE_BLOCKED], "rss_bytes",
                                  (json_int_t)step->bytes[COUNTER_RSS], "uss_bytes",
                                  (json_int_t)step->bytes[COUNTER_USS]));
}
