#include "cli/history.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/profile/snapshot.h"
#include "common/protocol/endpoint.h"
#include "common/protocol/reply.h"
#include "common/view/amount.h"

#define MINUTE_NS (60 * NS_PER_S)
#define USUAL_RANGE_NS (10 * MINUTE_NS)

static int parse_service(const char *text, void *field, struct error *error)
{
    if (!history_name_is_valid(text))
        return error_set(error, -EINVAL, "'%s' is no name of a service; `profctl list` shows them",
                         text);
    return option_text(text, field, error);
}

#define FIELD(name) offsetof(struct history_choices, name)

const struct option_spec history_place_options[] = {
    {"service", 0, "NAME", parse_service, FIELD(service), "from the history, only this service"},
    {"history", 0, "DIR", option_text, FIELD(directory), "the history's directory (the daemon's)"},
    {0},
};

const struct option_spec history_time_options[] = {
    {"at", 0, "TIME", moment_parse, FIELD(at), "from the history, the minute that begins then"},
    {0},
};

void history_close(struct history *history)
{
    client_destroy(TAKE(history->client));
    json_decref(TAKE(history->state));
}

static bool is_same_directory(const char *a, const char *b)
{
    char first[PATH_MAX], second[PATH_MAX];
    return realpath(a, first) && realpath(b, second) && !strcmp(first, second);
}

static bool ask_daemon(struct history *history, const char *socket, const char *directory)
{
    json_auto_t *reply = NULL;
    if (client_connect(socket, &history->client, NULL) == 0 &&
        client_request(history->client, json_pack("{ss}", "command", "history"), &reply,
                       &(struct error){""}) == 0)
        history->state = json_incref(json_object_get(reply, "history"));
    const char *theirs = reply_text(history->state, "directory");
    if (*theirs && (!directory || is_same_directory(directory, theirs)))
        return true;
    history_close(history);
    return false;
}

int history_open(struct history *history, const struct history_choices *choices, const char *socket,
                 struct error *error)
{
    *history = (struct history){0};
    struct endpoint system;
    int result = endpoint_find(socket, ENDPOINT_SYSTEM, &system, error);
    if (result < 0)
        return result;
    /* A user's own daemon is found first, and may well have no history. */
    bool usual = system.kind == ENDPOINT_SYSTEM;
    const char *directory = choices->directory;
    if (ask_daemon(history, socket, directory) ||
        (usual && ask_daemon(history, endpoint_path(&system), directory)))
        directory = reply_text(history->state, "directory");
    if (!directory && usual && windows_default_directory(history->directory, NULL) == 0 &&
        access(history->directory, F_OK) == 0)
        return 0;
    if (!directory && usual && access(HISTORY_SYSTEM_DIRECTORY, F_OK) == 0)
        directory = HISTORY_SYSTEM_DIRECTORY;
    if (!directory)
        return error_set(
            error, -ENOENT,
            "there is no history; `profd serve --config FILE` keeps one, and --history "
            "DIR reads one without its daemon");
    snprintf(history->directory, sizeof history->directory, "%s", directory);
    return 0;
}

/* A length counts from the frame's start or end, and a time of day lies within it. */
static int resolve(const struct moment *moment, uint64_t start_unix_ns, uint64_t duration_ns,
                   uint64_t *unix_ns, struct error *error)
{
    struct profile_recording frame = {.start_unix_ns = start_unix_ns, .duration_ns = duration_ns};
    struct time_range range;
    int result = moment_resolve_range(moment, &(struct moment){0}, &frame, &range, error);
    *unix_ns = (uint64_t)MAX((int64_t)start_unix_ns + range.since_ns, 1);
    return result;
}

static int find_start(const struct history *history, const char *service, uint64_t *unix_ns,
                      struct error *error)
{
    AUTO(windows_deinit) struct windows windows = {0};
    int result = windows_scan(&windows, history->directory, service, false, error);
    ARRAY_EACH (window, &windows.list)
        *unix_ns = MIN(*unix_ns, window->start_unix_ns);
    return result;
}

/* A time of day is the last that there has been. */
static int resolve_alone(const struct history *history, const struct history_range *range,
                         const struct moment *moment, uint64_t *unix_ns, struct error *error)
{
    uint64_t now_ns = range->asked_unix_ns, start_ns = now_ns;
    if (moment->kind == MOMENT_AFTER_START)
        return find_start(history, range->service, &start_ns, error)
                   ?: resolve(moment, start_ns, now_ns - start_ns, unix_ns, error);
    start_ns = moment->kind == MOMENT_TIME_OF_DAY ? now_ns - MIN(now_ns, NS_PER_DAY) : 0;
    return resolve(moment, start_ns, now_ns - start_ns, unix_ns, error);
}

static int resolve_ends(const struct history *history, const struct moment *since,
                        const struct moment *until, struct history_range *range,
                        struct error *error)
{
    bool follows =
        since->kind && (until->kind == MOMENT_AFTER_START || until->kind == MOMENT_TIME_OF_DAY);
    int result =
        since->kind ? resolve_alone(history, range, since, &range->since_unix_ns, error) : 0;
    if (result < 0 || !until->kind)
        return result;
    if (follows)
        return resolve(until, range->since_unix_ns, NS_PER_DAY - NS_PER_MS, &range->until_unix_ns,
                       error);
    result = resolve_alone(history, range, until, &range->until_unix_ns, error);
    if (result == 0 && since->kind == MOMENT_TIME_OF_DAY &&
        range->since_unix_ns >= range->until_unix_ns)
        return resolve(since, range->until_unix_ns - MIN(range->until_unix_ns, NS_PER_DAY),
                       NS_PER_DAY, &range->since_unix_ns, error);
    return result;
}

int history_resolve(const struct history *history, const struct history_choices *choices,
                    const struct moment *since, const struct moment *until,
                    struct history_range *range, struct error *error)
{
    uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    *range = (struct history_range){history->directory, choices->service, 0, UINT64_MAX, now_ns};
    if (choices->at.kind && (since->kind || until->kind))
        return error_set(error, COMMAND_MISUSE, "give either --at, or --since and --until");
    int result =
        resolve_ends(history, choices->at.kind ? &choices->at : since, until, range, error);
    if (choices->at.kind)
        range->until_unix_ns = range->since_unix_ns + MINUTE_NS;
    else if (!since->kind && !until->kind)
        range->since_unix_ns = now_ns - MIN(now_ns, USUAL_RANGE_NS);
    if (result == 0 && range->since_unix_ns >= range->until_unix_ns)
        return error_set(error, -ERANGE, "that range is empty: it runs from %s to %s",
                         amount_date(range->since_unix_ns).text,
                         amount_date(range->until_unix_ns).text);
    return result;
}

static int fetch_open_window(struct history *history, const char *service, open_windows *open,
                             struct error *error)
{
    AUTO(client_snapshot_deinit) struct client_snapshot snapshot = {0};
    int result =
        client_fetch(history->client, json_pack("{ss ss}", "command", "dump", "service", service),
                     &snapshot, error);
    if (result < 0 || !snapshot.bytes.count)
        return result;
    if (ARRAY_RESERVE(open, open->count + 1) < 0)
        return error_system(error, -ENOMEM, "cannot hold the open windows");
    return snapshot_decode(&open->items[open->count++], snapshot.bytes.items, snapshot.bytes.count,
                           error);
}

int history_load(struct history *history, const struct history_range *range,
                 struct profile *profile, uint64_t *held_ns, struct error *error)
{
    AUTO(open_windows_deinit) open_windows open = {0};
    const json_t *services = json_object_get(history->state, "services");
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(services); i++) {
        const json_t *service = json_array_get(services, i);
        const char *name = reply_text(service, "name");
        if (!range->service || !strcmp(range->service, name))
            result = fetch_open_window(history, name, &open, error);
    }
    return result ?: history_read(range, &open, profile, held_ns, error);
}
