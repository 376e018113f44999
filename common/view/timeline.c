/* The timeline view. */
#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/view/activity.h"
#include "common/view/call_path.h"
#include "common/view/heading.h"
#include "common/view/view.h"

#define PIPE_COLUMNS 120
#define USUAL_ROWS 10
#define USUAL_INNER_ROWS 3 /* a thread's stalls, a marker's backtraces */

struct page {
    const struct screen *screen;
    const struct chronicle *chronicle;
    size_t columns, rows, inner_rows;
};

static struct amount clock_of(const struct page *page, uint64_t time_ns)
{
    const struct profile *profile = page->chronicle->profile;
    return amount_clock(profile, time_ns, amount_clock_form(profile->recording.duration_ns));
}

static void print_stack(const struct page *page, const char *label, uint32_t node)
{
    if (!node)
        return;
    fprintf(page->screen->stream, "%*s  ", SCREEN_LABEL_COLUMNS - 2, label);
    call_path_print(page->screen, &page->chronicle->tracks.tree, node, page->columns,
                    SCREEN_LABEL_COLUMNS);
    fputc('\n', page->screen->stream);
}

static void print_zoom(const struct page *page, struct time_window window)
{
    struct zoom zoom = chronicle_zoom(page->chronicle->profile, window, CLOCK_FORM_DATED);
    screen_field(page->screen, "", "--since %s --until %s", zoom.since.text, zoom.until.text);
}

/* Returns how many of its rows to show. */
static size_t begin_section(const struct page *page, const char *title, size_t count)
{
    if (count) {
        fputc('\n', page->screen->stream);
        screen_heading(page->screen, "%s", title);
    }
    return MIN(count, page->rows);
}

static void print_bursts(const struct page *page)
{
    const struct profile *profile = page->chronicle->profile;
    const struct bursts *bursts = &page->chronicle->bursts;
    size_t shown = begin_section(page, "Bursts", bursts->rows.count);
    for (size_t i = 0; i < shown; i++) {
        const struct burst *burst = &bursts->rows.items[i];
        char others[48] = "";
        if (burst->thread_count > 1)
            snprintf(others, sizeof others, " and %u more", burst->thread_count - 1);
        screen_field(page->screen,
                     amount_time((double)(burst->window.until_ns - burst->window.since_ns)).text,
                     "%s at %s, in %s%s", profile_function_name(profile, burst->function),
                     clock_of(page, burst->window.since_ns).text,
                     heading_thread(profile, burst->thread).text, others);
        screen_field(page->screen, "", "%s %s; in %s of the samples then, and %s overall",
                     amount_time((double)burst->weight).text,
                     burst->blocked_weight > burst->weight / 2 ? "mostly blocked"
                     : burst->blocked_weight                   ? "mostly running"
                                                               : "of CPU time",
                     amount_share(burst->share, 1).text,
                     amount_share(burst->overall_share, 1).text);
        print_stack(page, "", burst->node);
        print_zoom(page, burst->window);
    }
    view_print_rest(page->screen, shown, bursts->rows.count);
    if (!shown && profile->recording.unit == UNIT_NANOSECONDS)
        fputs("\nNo bursts.\n", page->screen->stream);
}

static void print_responsiveness(const struct page *page)
{
    const struct profile *profile = page->chronicle->profile;
    const struct marker_totals *totals = &page->chronicle->markers;
    size_t shown = begin_section(page, "Responsiveness", totals->threads.count);
    for (size_t i = 0; i < shown; i++) {
        const struct stall_total *total = &totals->threads.items[i];
        screen_field(page->screen, "Thread", "%s: %ju heartbeats, %zu stall%s%s%s",
                     heading_thread(profile, total->thread).text,
                     (uintmax_t)profile->threads.items[total->thread].heartbeat_count, total->count,
                     total->count == 1 ? "" : "s", total->count ? " of " : "",
                     total->count ? amount_time((double)total->total_ns).text : "");
        for (size_t rank = 0; rank < MIN(total->count, page->inner_rows); rank++) {
            const struct profile_marker *stall = &totals->stalls.items[total->first + rank];
            bool held = stall->time_ns >= profile->recording.held_since_ns;
            screen_field(page->screen, amount_time((double)stall->duration_ns).text, "%s at %s%s",
                         profile_text(profile, stall->name), clock_of(page, stall->time_ns).text,
                         held ? "" : ", whose samples are no longer held");
            print_stack(page, "", marker_stack(&page->chronicle->tracks.tree, stall));
            if (held)
                print_zoom(page, chronicle_marker_window(stall));
        }
    }
    view_print_rest(page->screen, shown, totals->threads.count);
}

static void print_marker(const struct page *page, const struct marker_total *total)
{
    const struct screen *screen = page->screen;
    const struct profile_marker *longest = total->longest;
    int used = fprintf(screen->stream, "%8ju %9s %9s  ", (uintmax_t)total->count,
                       total->total_ns ? amount_time((double)total->total_ns).text : "-",
                       total->total_ns ? amount_time((double)longest->duration_ns).text : "-");
    if (page->columns >= SCREEN_WIDE_COLUMNS)
        used +=
            fprintf(screen->stream, "%s  ",
                    amount_clock(page->chronicle->profile, longest->time_ns, CLOCK_FORM_TIME).text);
    text_write_fitted(screen->stream, profile_text(page->chronicle->profile, longest->name),
                      screen_room(screen, (size_t)used));
    fputc('\n', screen->stream);
    if (total->unfinished_count)
        screen_field(screen, "", "%ju not seen to end", (uintmax_t)total->unfinished_count);
    for (size_t i = 0; i < MIN(total->backtrace_count, page->inner_rows); i++) {
        const struct marker_backtrace *backtrace =
            &page->chronicle->markers.backtraces.items[total->first_backtrace + i];
        char count[32];
        snprintf(count, sizeof count, "(%ju)", (uintmax_t)backtrace->count);
        print_stack(page, count, backtrace->node);
    }
}

static void print_markers(const struct page *page)
{
    const struct marker_totals *totals = &page->chronicle->markers;
    size_t shown = begin_section(page,
                                 page->columns >= SCREEN_WIDE_COLUMNS
                                     ? "   Count     Total   Longest  At            Marker"
                                     : "   Count     Total   Longest  Marker",
                                 totals->names.count);
    for (size_t i = 0; i < shown; i++)
        print_marker(page, &totals->names.items[i]);
    view_print_rest(page->screen, shown, totals->names.count);
}

static void print_labels(const struct page *page)
{
    const struct profile *profile = page->chronicle->profile;
    const struct label_totals *totals = &page->chronicle->labels;
    size_t shown = begin_section(page, "   Total            Label", totals->rows.count);
    double whole = (double)profile_weight(profile);
    for (size_t i = 0; i < shown; i++) {
        const struct label_total *row = &totals->rows.items[i];
        int used = fprintf(page->screen->stream, "%8s %9s  ",
                           amount_share((double)row->weight, whole).text,
                           amount_weight(profile, (double)row->weight).text);
        text_write_fitted(page->screen->stream, heading_pair(profile, row->key, row->value).text,
                          screen_room(page->screen, (size_t)used));
        fputc('\n', page->screen->stream);
    }
    view_print_rest(page->screen, shown, totals->rows.count);
}

static int print_timeline(const struct screen *screen, const struct profile *profile,
                          const struct view_options *options)
{
    AUTO(chronicle_deinit) struct chronicle chronicle;
    if (chronicle_init(&chronicle, profile) < 0)
        return -ENOMEM;
    struct page page = {screen, &chronicle, screen->terminal ? screen->columns : PIPE_COLUMNS,
                        options->limit ?: USUAL_ROWS, options->limit ?: USUAL_INNER_ROWS};
    if (profile->samples.count || profile->waits.count || profile->counters.count) {
        if (chronicle.tracks.window.since_ns > profile->recording.since_ns)
            screen_field(screen, "Held", "from %s on; before that, only totals",
                         clock_of(&page, chronicle.tracks.window.since_ns).text);
        activity_print(screen, &chronicle, page.columns);
        print_bursts(&page);
    } else {
        fputs(profile_weight(profile) ? "No samples have timestamps.\n" : "No samples.\n",
              screen->stream);
    }
    print_responsiveness(&page);
    print_markers(&page);
    print_labels(&page);
    return 0;
}

static int timeline_json(struct json_report *report, const struct profile *profile,
                         const struct view_options *options)
{
    AUTO(chronicle_deinit) struct chronicle chronicle;
    if (chronicle_init(&chronicle, profile) < 0)
        return -ENOMEM;
    chronicle_write_json(report, &chronicle, view_row_limit(options, NULL));
    activity_write_json(report, &chronicle);
    return 0;
}

const struct view timeline_view = {"timeline", .print = print_timeline, .json = timeline_json};
