#include "common/view/summary.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/profile/metric.h"
#include "common/view/amount.h"
#include "common/view/call_path.h"
#include "common/view/digest.h"
#include "common/view/function_label.h"
#include "common/view/heading.h"
#include "common/view/heap.h"
#include "common/view/highlights.h"
#include "common/view/item_line.h"
#include "common/view/view.h"

#define PIPE_COLUMNS 100
#define MAX_COLUMNS 160
#define SHARE_COLUMNS 8
#define MAX_THREADS 4
#define MIN_FUNCTIONS 5
#define LEAST_FUNCTIONS 3
#define SPARE_LINES 3
#define BRIEF_BURST_SHARE 10 /* a burst under a tenth of the time is an event, not a phase */

static size_t table_columns(const struct screen *screen)
{
    return screen->terminal ? MIN(screen->columns, MAX_COLUMNS) : PIPE_COLUMNS;
}

static void print_load(const struct screen *screen, const struct digest *digest)
{
    const struct ledger *ledger = &digest->ledger;
    double sampled = (double)ledger->sampled_ns, kernel = (double)ledger->kernel_ns;
    if (!digest->stacks) {
        screen_field(screen, "CPU", "%s, %.2f cores", amount_time(kernel).text, digest->cores);
        return;
    }
    screen_field(screen, "CPU", "%s, %.2f cores; %s sampled, %s whole, %s named",
                 amount_time(kernel).text, digest->cores,
                 amount_share(sampled, MAX(kernel, sampled)).text,
                 amount_share(sampled - (double)ledger->truncated_ns, sampled).text,
                 amount_share((double)digest->named, (double)digest->stacks).text);
}

static void print_verdict(const struct screen *screen, const struct digest *digest)
{
    const struct profile_recording *recording = &digest->tree.profile->recording;
    if (digest->children_busy)
        screen_field(screen, "Note",
                     "Its children were busy and it was not: they used %s of CPU time, which this "
                     "profile does not cover. Attach with --children to include them.",
                     amount_time((double)recording->children_ns).text);
    else if (digest->starved)
        screen_field(screen, "Note",
                     "The target was starved: it got %s of one core, and waited at least %s for "
                     "one. The machine is overloaded, or its priority or CPU quota is low.",
                     amount_share(digest->cores, 1).text,
                     amount_time((double)recording->queued_ns).text);
    else if (digest->mostly_idle)
        screen_field(screen, "Note",
                     "The target was mostly idle: it used %s of one core. A CPU profile shows no "
                     "waiting; sample it under load, or with --mode wall.",
                     amount_share(digest->cores, 1).text);
}

static void advise_on_names(const struct screen *screen, const struct digest *digest)
{
    if (digest->stripped_module != PROFILE_NONE)
        screen_field(screen, "Note",
                     "%s is stripped, so %s has no name. Report again with --debug-dir DIR, or "
                     "install its debug package and use --all-lines.",
                     profile_module_name(digest->tree.profile, digest->stripped_module),
                     amount_share((double)digest->stripped, (double)digest->stacks).text);
}

static void print_threads(const struct screen *screen, const struct digest *digest)
{
    const struct thread_totals *threads = &digest->threads;
    const struct profile *profile = digest->tree.profile;
    bool states = thread_totals_have_states(profile); /* by the wall, all have the same share */
    struct item_line line =
        item_line_begin(screen, "Threads", threads->rows.count, table_columns(screen));
    for (size_t i = 0; i < MIN(threads->rows.count, MAX_THREADS); i++) {
        const struct thread_total *row = &threads->rows.items[i];
        struct amount before = amount_share((double)row->weight, (double)digest->whole);
        if (states)
            snprintf(before.text, sizeof before.text, "%s %s",
                     amount_time((double)row->state_ns[STATE_RUNNING]).text,
                     i ? "in" : "running in");
        if (!i || row->state_ns[STATE_RUNNING])
            item_line_add(&line, before.text, heading_thread(profile, row->thread).text, "");
    }
    item_line_end(&line);
}

static void print_idle(const struct screen *screen, const struct digest *digest)
{
    double all = (double)digest->threads.whole;
    if (digest->idle_count)
        screen_field(screen, "Idle", "%zu thread%s, with %s of the time, not counted below",
                     digest->idle_count, digest->idle_count == 1 ? "" : "s",
                     amount_share(all - (double)digest->whole, all).text);
}

static void print_share(const struct screen *screen, const struct digest *digest, uint64_t weight)
{
    fprintf(screen->stream, "%6s  ", amount_share((double)weight, (double)digest->whole).text);
}

static void print_functions(const struct screen *screen, const struct digest *digest, size_t rows)
{
    const struct profile *profile = digest->tree.profile;
    size_t room = screen_room_in(table_columns(screen), 2 * SHARE_COLUMNS + 1) / 2;
    screen_heading(screen, "%6s  %-*s %6s  %s", "Self", (int)room, "Function", "Total", "Function");
    for (size_t i = 0; i < MIN(MAX(digest->self_count, digest->total_count), rows); i++) {
        size_t used = 0;
        if (i < digest->self_count) {
            print_share(screen, digest, digest->by_self[i].self);
            used = SHARE_COLUMNS +
                   function_label_print(screen, profile, &digest->by_self[i], room, false);
        }
        if (i < digest->total_count) {
            fprintf(screen->stream, "%*s", (int)(SHARE_COLUMNS + room + 1 - used), "");
            print_share(screen, digest, digest->by_total[i].total);
            function_label_print(screen, profile, &digest->by_total[i], room, false);
        }
        fputc('\n', screen->stream);
    }
}

static void print_path(const struct screen *screen, const struct digest *digest,
                       const struct hot_path *path)
{
    char others[32] = "";
    if (path->count > 1)
        snprintf(others, sizeof others, ", and %u like it", path->count - 1);
    print_share(screen, digest, path->self);
    call_path_print(screen, &digest->tree, path->node, table_columns(screen),
                    SHARE_COLUMNS + strlen(others));
    fprintf(screen->stream, "%s\n", others);
}

static const char *next_view(const struct chronicle *chronicle)
{
    const struct time_window *all = &chronicle->tracks.window;
    const struct burst *burst = chronicle->bursts.rows.count ? chronicle->bursts.rows.items : NULL;
    bool brief = burst && burst->window.until_ns - burst->window.since_ns <
                              (all->until_ns - all->since_ns) / BRIEF_BURST_SHARE;
    return brief || chronicle->markers.stalls.count ? "timeline" : "tree";
}

static void print_next(const struct screen *screen, const struct digest *digest,
                       const struct chronicle *chronicle, const struct view_options *options)
{
    const struct profile *profile = chronicle->profile;
    const char *path = options->saved_path;
    if (path) {
        screen_label(screen, "Saved in");
        text_write(screen->stream, path);
        fputc('\n', screen->stream);
    }
    if (digest->children_busy && !profile->recording.running && profile->processes.count) {
        screen_field(screen, "Next", "profd attach %u --children -d 10s",
                     profile->processes.items[0].pid);
        return;
    }
    if (!path && !profile->recording.uid)
        return;
    screen_label(screen, "Next");
    fputs(options->opener ?: "profctl report", screen->stream);
    fputs(path ? " " : " --recording ", screen->stream);
    fputs(path && *path == '-' ? "./" : "", screen->stream);
    text_write_shell_word(screen->stream, path ?: profile_text(profile, profile->recording.uid));
    if (!options->opener)
        fprintf(screen->stream, "%s --view %s",
                screen->columns < SCREEN_WIDE_COLUMNS ? " \\\n         " : "",
                next_view(chronicle));
    fputc('\n', screen->stream);
}

/* The tables give way to the lines above them, so that the whole keeps to a terminal's 24. Returns
 * the rows of the functions' table. */
static size_t make_room(const struct screen *screen, struct digest *digest, size_t highlights)
{
    const struct profile *profile = digest->tree.profile;
    size_t extra = highlights + digest->ledger.entries.count + profile->notes.count +
                   (digest->stripped_module != PROFILE_NONE) + profile->recording.reweighed +
                   (profile->recording.selection != 0);
    size_t rows = DIGEST_FUNCTIONS - MIN(extra, DIGEST_FUNCTIONS - MIN_FUNCTIONS);
    for (; screen->terminal && extra > SPARE_LINES; extra--) {
        if (digest->paths.count > 1)
            digest->paths.count--;
        else if (rows > LEAST_FUNCTIONS)
            rows--;
    }
    return rows;
}

static int print_summary(const struct screen *screen, const struct profile *profile,
                         const struct view_options *options)
{
    AUTO(chronicle_deinit) struct chronicle chronicle = {0};
    AUTO(digest_deinit) struct digest digest = {0};
    if (chronicle_init(&chronicle, profile) < 0 ||
        digest_init(&digest, profile, &chronicle.tracks.tree) < 0)
        return -ENOMEM;
    heading_print_origin(screen, profile);
    if (!profile->recording.imported)
        print_load(screen, &digest);
    if (heading_print_accounts(screen, profile) < 0)
        return -ENOMEM;
    print_verdict(screen, &digest);
    advise_on_names(screen, &digest);
    if (digest.whole && (!profile->recording.imported || profile->threads.count > 1))
        print_threads(screen, &digest);
    size_t lines = highlights_print(screen, &chronicle, &digest.threads, table_columns(screen));
    print_idle(screen, &digest);
    size_t rows = make_room(screen, &digest, lines + (digest.idle_count != 0));
    fputs(digest.stacks ? "\n" : "\nNo samples.\n", screen->stream);
    if (digest.stacks)
        print_functions(screen, &digest, rows);
    if (metric_is_heap(profile))
        digest.paths.count = 0; /* the heap has its own list */
    if (digest.paths.count) {
        fputc('\n', screen->stream);
        screen_heading(screen, "Hottest paths");
    }
    for (size_t i = 0; i < digest.paths.count; i++)
        print_path(screen, &digest, &digest.paths.rows[i]);
    if (heap_summary_print(screen, profile, table_columns(screen)) < 0)
        return -ENOMEM;
    if (options->from_stream)
        return 0;
    fputc('\n', screen->stream);
    print_next(screen, &digest, &chronicle, options);
    return 0;
}

int summary_print(FILE *stream, const struct profile *profile, const char *saved_path,
                  const char *opener)
{
    struct screen screen = screen_of(stream);
    return print_summary(
        &screen, profile,
        &(struct view_options){.saved_path = saved_path,
                               .opener = opener,
                               .from_stream = saved_path && strcmp(saved_path, "-") == 0});
}

static json_t *path_json(const struct digest *digest, const struct hot_path *path)
{
    json_t *row = json_pack("{so sI}", "stack", call_path_json(&digest->tree, path->node),
                            "path_count", (json_int_t)path->count);
    return json_report_add_share(row, "self", digest->tree.profile, path->self, digest->whole);
}

static void functions_json(struct json_report *report, const char *key, const struct digest *digest,
                           const struct total *rows, size_t count)
{
    json_report_list(report, key);
    for (const struct total *row = rows; row < rows + count; row++)
        json_report_row(report, json_report_costs(digest->tree.profile, row->function, row->self,
                                                  row->total, digest->whole));
}

static int summary_json(struct json_report *report, const struct profile *profile,
                        const struct view_options *options)
{
    AUTO(chronicle_deinit) struct chronicle chronicle = {0};
    AUTO(digest_deinit) struct digest digest = {0};
    if (chronicle_init(&chronicle, profile) < 0 ||
        digest_init(&digest, profile, &chronicle.tracks.tree) < 0)
        return -ENOMEM;
    json_report_members(report,
                        json_pack("{sf sf sb sb sb sI}", "cores", digest.cores, "named_percent",
                                  amount_percent((double)digest.named, (double)digest.stacks),
                                  "mostly_idle", digest.mostly_idle, "children_busy",
                                  digest.children_busy, "starved", digest.starved,
                                  "idle_thread_count", (json_int_t)digest.idle_count));
    thread_totals_write_json(report, profile, &digest.threads, options->limit ?: MAX_THREADS);
    functions_json(report, "top_self", &digest, digest.by_self, digest.self_count);
    functions_json(report, "top_total", &digest, digest.by_total, digest.total_count);
    json_report_list(report, "hottest_paths");
    for (size_t i = 0; i < digest.paths.count; i++)
        json_report_row(report, path_json(&digest, &digest.paths.rows[i]));
    chronicle_write_json(report, &chronicle, options->limit ?: HIGHLIGHT_ROWS);
    return heap_summary_json(report, profile);
}

const struct view summary_view = {"summary", true, print_summary, summary_json};
