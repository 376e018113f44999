#include "common/history/range.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/history/gaps.h"
#include "common/history/overlap.h"
#include "common/history/seams.h"
#include "common/history/window_reader.h"
#include "common/profile/heap_rows.h"
#include "common/profile/merge.h"
#include "common/view/amount.h"

enum {
    MAX_WINDOW_NOTES = 6,
    MAX_NAMED_FILES = 3,
    MAX_NAMED_SERVICES = 8,
};

struct service_part {
    const struct window *last;
    struct holding holding;
    uint64_t cpu_ns;
};

struct reading {
    const struct history_range *range;
    struct windows windows;
    struct service_part *parts; /* by service */
    size_t service_count;       /* that have a window in the range */
    struct overlap overlap;
    struct merger merger;
    struct map seams;

    size_t unreadable;
    struct error causes[MAX_NAMED_FILES];
};

void open_windows_deinit(open_windows *open)
{
    ARRAY_EACH (profile, open)
        profile_deinit(profile);
    ARRAY_FREE(open);
}

static void reading_deinit(struct reading *reading)
{
    windows_deinit(&reading->windows);
    free(reading->parts);
    overlap_deinit(&reading->overlap);
    merger_deinit(&reading->merger);
    map_deinit(&reading->seams);
}

static int add_open_windows(struct windows *windows, const open_windows *open)
{
    for (size_t i = 0; i < open->count; i++) {
        const struct profile *profile = &open->items[i];
        struct window window = {
            profile->recording.start_unix_ns, profile->recording.duration_ns, WINDOW_OPEN + i,
            .service = string_pool_intern(&windows->services,
                                          profile_text(profile, profile->recording.title))};
        bool closed = false;
        ARRAY_EACH (other, &windows->list)
            closed |=
                other->service == window.service && other->start_unix_ns == window.start_unix_ns;
        if (!closed && ARRAY_PUSH(&windows->list, window) < 0)
            return -ENOMEM;
    }
    return windows->services.failure;
}

static int refuse_range(const struct reading *reading, uint64_t first_ns, uint64_t last_ns,
                        struct error *error)
{
    const struct history_range *range = reading->range;
    if (first_ns > last_ns && range->service)
        return error_set(
            error, -ENOENT,
            "the history holds nothing of a service '%s'; `profctl list` shows what it holds",
            range->service);
    if (first_ns > last_ns)
        return error_set(
            error, -ENODATA,
            "the history in %s is empty; `profctl status` shows what is being profiled",
            range->directory);
    return error_set(
        error, -ENODATA,
        "nothing is held from %s to %s; the history runs from %s to %s, and `profctl list` "
        "shows its gaps",
        range->since_unix_ns ? amount_date(range->since_unix_ns).text : "the start",
        amount_date(range->until_unix_ns == UINT64_MAX ? range->asked_unix_ns
                                                       : range->until_unix_ns)
            .text,
        amount_date(first_ns).text, amount_date(last_ns).text);
}

static int choose_windows(struct reading *reading, struct error *error)
{
    const struct history_range *range = reading->range;
    struct windows *windows = &reading->windows;
    uint64_t first_ns = UINT64_MAX, last_ns = 0;
    ARRAY_EACH (window, &windows->list) {
        first_ns = MIN(first_ns, window->start_unix_ns);
        last_ns = MAX(last_ns, window_end_ns(window));
    }
    /* Windows may lie in the future, if the clock has been set back. */
    uint64_t until_ns =
        range->until_unix_ns == UINT64_MAX ? clock_read_ns(CLOCK_REALTIME) : range->until_unix_ns;
    ARRAY_KEEP(window, &windows->list,
               window->start_unix_ns < until_ns && window_end_ns(window) > range->since_unix_ns);
    if (!windows->list.count)
        return refuse_range(reading, first_ns, last_ns, error);
    windows_sort_by_time(windows);
    reading->parts = calloc(string_pool_count(&windows->services), sizeof *reading->parts);
    if (!reading->parts)
        return -ENOMEM;
    ARRAY_EACH (window, &windows->list) {
        struct service_part *part = &reading->parts[window->service];
        reading->service_count += !part->last;
        *part = (struct service_part){window, {.reached_ns = range->since_unix_ns}};
    }
    return 0;
}

static int take_window(void *context, const struct window *window, struct profile *profile,
                       struct error *error)
{
    struct reading *reading = context;
    struct service_part *part = &reading->parts[window->service];
    if (!profile) {
        if (reading->unreadable < MAX_NAMED_FILES)
            reading->causes[reading->unreadable] = *error;
        reading->unreadable++;
        return 0;
    }
    holding_add(&part->holding, profile->recording.start_unix_ns, profile->recording.duration_ns);
    if (window != part->last)
        heap_rows_forget_live(profile);
    if (reading->service_count > 1 &&
        overlap_remove(&reading->overlap, window->service, profile) < 0)
        return -ENOMEM;

    part->cpu_ns += profile_weight(profile);
    if (reading->merger.profile.notes.count >= MAX_WINDOW_NOTES)
        profile->notes.count = 0;
    int result = merger_add(&reading->merger, profile, error);
    uint64_t seam_ns =
        profile->recording.start_unix_ns - reading->merger.profile.recording.start_unix_ns;
    return result
               ?: map_get(&reading->seams, seam_ns) == MAP_ABSENT
                  ? map_put(&reading->seams, seam_ns, 0)
                  : 0;
}

/* Names the services in the title, and gives their shares, largest first. */
static int introduce_services(struct reading *reading, struct profile *profile)
{
    const struct string_pool *names = &reading->windows.services;
    struct error title = {""}, shares = {""};
    double all_ns = (double)profile_weight(profile);
    for (size_t told = 0; told < MIN(reading->service_count, MAX_NAMED_SERVICES); told++) {
        struct service_part *most = NULL;
        for (struct service_part *part = reading->parts;
             part < reading->parts + string_pool_count(names); part++)
            most = part->last && (!most || part->cpu_ns > most->cpu_ns) ? part : most;
        if (!most)
            break;
        const char *name = window_service(&reading->windows, TAKE(most->last));
        error_set(&title, 0, "%s%s%s", title.message, told ? ", " : "", name);
        error_set(&shares, 0, "%s%s%s %s (%s)", shares.message, told ? ", " : "", name,
                  amount_time((double)most->cpu_ns).text,
                  amount_share((double)most->cpu_ns, all_ns).text);
    }
    const char *more = reading->service_count > MAX_NAMED_SERVICES ? ", ..." : "";
    error_set(&title, 0, "%s%s", title.message, more);
    profile->recording.title = string_pool_intern(&profile->strings, title.message);
    if (profile->processes.count && !profile->processes.items[0].pid)
        profile->processes.items[0].name = string_pool_intern(&profile->strings, "services");
    return profile_add_note(profile, "CPU time by service: %s%s. --service picks one.",
                            shares.message, more);
}

static int explain(struct reading *reading, struct profile *profile, uint64_t *held_ns)
{
    const struct history_range *range = reading->range;
    profile->recording.uid = 0; /* the daemon has no such recording */
    int result = 0;
    for (uint32_t i = 0; !result && i < string_pool_count(&reading->windows.services); i++) {
        struct service_part *part = &reading->parts[i];
        if (!part->last)
            continue;
        holding_add(&part->holding, MIN(range->until_unix_ns, range->asked_unix_ns), 0);
        *held_ns = MAX(*held_ns, part->holding.held_ns);
        result =
            holding_explain(&part->holding, window_service(&reading->windows, part->last), profile);
    }
    for (size_t i = 0; !result && i < MIN(reading->unreadable, MAX_NAMED_FILES); i++)
        result = profile_add_note(profile, "A window is left out: %s.", reading->causes[i].message);
    if (!result && reading->unreadable > MAX_NAMED_FILES)
        result = profile_add_note(profile, "In all, %zu windows could not be read.",
                                  reading->unreadable);
    return result ?: reading->service_count > 1 ? introduce_services(reading, profile) : 0;
}

int history_read(const struct history_range *range, open_windows *open, struct profile *profile,
                 uint64_t *held_ns, struct error *error)
{
    *profile = (struct profile){0};
    AUTO(reading_deinit)
    struct reading reading = {range, .merger = {.consecutive = true, .keeps_live = true}};
    uint64_t most_held_ns = 0;
    int result = 0;
    if (range->listed) {
        reading.windows = *range->listed;
        *range->listed = (struct windows){0};
    } else {
        result = windows_scan(&reading.windows, range->directory, range->service, false, error);
    }
    if (result == -ENOENT && open->count)
        result = 0;
    result = result ?: add_open_windows(&reading.windows, open) ?: choose_windows(&reading, error);
    result =
        result ?: window_reader_run(range, &reading.windows, open, take_window, &reading, error);
    if (result == 0 && !reading.merger.count)
        return error_set(error, -ENODATA, "no window of that range can be read: %s",
                         reading.causes[0].message);
    result = result ?: merger_finish(&reading.merger, profile, error) ?: seams_join_markers(profile, &reading.seams) ?: explain(&reading, profile, &most_held_ns);
    if (held_ns)
        *held_ns = most_held_ns;
    return result == -ENOMEM ? error_system(error, result, "cannot read the history") : result;
}
