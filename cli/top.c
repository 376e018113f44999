#include <poll.h>
#include <sys/param.h>

#include "cli/commands.h"
#include "cli/source.h"
#include "cli/top_screen.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define USUAL_INTERVAL_MS 1000
#define MIN_INTERVAL_MS 100
#define MAX_INTERVAL_MS 3600000
#define HISTORY_SHARE 10

struct top_settings {
    struct source source; /* first, so that its option tables need no offset */
    uint64_t interval_ns;
};

struct top {
    const struct source *source;
    uint64_t interval_ns;
    uint64_t reread_ns; /* when the history is next read, or 0 */
    struct top_model model;
    struct top_screen screen;
    struct client *client; /* NULL once no more snapshots will come */
    struct client_snapshot snapshot;
    bool unseen; /* the snapshot is yet to be shown */
};

static void top_deinit(struct top *top)
{
    top_screen_close(&top->screen);
    top_model_deinit(&top->model);
    client_destroy(top->client);
    client_snapshot_deinit(&top->snapshot);
}

/* Also while paused: the daemon hangs up on a client that does not read. */
static int receive(struct top *top, struct error *error)
{
    int result = client_next_snapshot(top->client, &top->snapshot, error);
    top->unseen = result == 0;
    if (result < 0)
        error_set(&top->screen.state, 0, "disconnected");
    else
        error_set(&top->screen.state, 0, top->snapshot.last ? "ended" : "live");
    if (result < 0 || top->snapshot.last)
        client_destroy(TAKE(top->client));
    return result;
}

static int show_snapshot(struct top *top, struct error *error)
{
    AUTO(profile_deinit) struct profile profile = {0};
    top->unseen = false;
    return source_decode(top->source, &top->snapshot, &profile, error)
               ?: filter_apply(&top->source->filter, &profile, error)
               ?: top_model_update(&top->model, &profile);
}

/* A long range is read less often, so as to leave time for the keys. */
static int show_history(struct top *top, struct error *error)
{
    AUTO(profile_deinit) struct profile profile = {0};
    struct source source = *top->source;
    uint64_t begun_ns = clock_now_ns();
    int result =
        source_load(&source, NULL, &profile, error) ?: top_model_update(&top->model, &profile);
    uint64_t now_ns = clock_now_ns();
    const struct source *asked = top->source;
    bool moves = !asked->history.at.kind && asked->filter.until.kind <= MOMENT_BEFORE_END;
    bool live = result < 0 || profile.recording.running || (source.from_history && moves);
    top->reread_ns = live ? now_ns + MAX(top->interval_ns, (now_ns - begun_ns) * HISTORY_SHARE) : 0;
    if (result == 0)
        error_set(&top->screen.state, 0, live ? "live" : source.from_history ? "history" : "ended");
    return result;
}

static int begin(struct top *top, struct top_settings *settings, const char *path,
                 struct error *error)
{
    if (path) {
        AUTO(profile_deinit) struct profile profile = {0};
        error_set(&top->screen.state, 0, "file");
        return source_load(&settings->source, path, &profile, error)
                   ?: top_model_update(&top->model, &profile);
    }
    uint64_t interval_ms =
        settings->interval_ns ? settings->interval_ns / NS_PER_MS : USUAL_INTERVAL_MS;
    if (interval_ms < MIN_INTERVAL_MS || interval_ms > MAX_INTERVAL_MS)
        return error_set(error, COMMAND_MISUSE, "--interval must be between 100ms and 1h");
    const struct selection *daemon = &settings->source.daemon;
    top->interval_ns = interval_ms * NS_PER_MS;
    if (history_is_chosen(&settings->source.history))
        return show_history(top, error);
    int result = client_connect(daemon->socket, &top->client, error)
               ?: client_subscribe(top->client, daemon, (uint32_t)interval_ms, error)
               ?: receive(top, error) ?: show_snapshot(top, error);
    if (result != -ENOENT && result != -ECONNREFUSED && result != -ERANGE)
        return result;
    client_destroy(TAKE(top->client));
    return show_history(top, error);
}

/* If the daemon goes away, or a later snapshot cannot be shown, the last one stays. */
static int take_turn(struct top *top)
{
    struct pollfd sources[] = {{fileno(top->screen.keyboard), POLLIN},
                               {top->client ? client_fd(top->client) : -1, POLLIN}};
    bool rereads = top->reread_ns && !top->screen.paused;
    uint64_t rest_ns = top->reread_ns - MIN(top->reread_ns, clock_now_ns());
    if (poll(sources, LENGTH(sources), rereads ? (int)(rest_ns / NS_PER_MS) + 1 : -1) < 0 &&
        errno != EINTR)
        return -errno;
    top->screen.quit = sources[0].revents & (POLLHUP | POLLERR);
    if (sources[1].revents)
        receive(top, NULL);
    int result = top_screen_read_keys(&top->screen, &top->model);
    if (!result && top->unseen && !top->screen.paused &&
        show_snapshot(top, &top->screen.state) == -ENOMEM)
        return -ENOMEM;
    if (!result && rereads && clock_now_ns() >= top->reread_ns &&
        show_history(top, &top->screen.state) == -ENOMEM)
        return -ENOMEM;
    return result;
}

static int run(void *opaque, const struct operands *operands, struct error *error)
{
    struct top_settings *settings = opaque;
    AUTO(top_deinit) struct top top = {&settings->source, .model.order = CALLS_BY_SELF};
    int result =
        begin(&top, settings, operands->items[0], error) ?: top_screen_open(&top.screen, error);
    while (!result && !top.screen.quit)
        result = top_screen_draw(&top.screen, &top.model) ?: take_turn(&top);
    return result;
}

static const struct option_spec options[] = {
    {"interval", 0, "TIME", option_duration, offsetof(struct top_settings, interval_ns),
     "between updates (1s)"},
    {0},
};

const struct command top_command = {
    .name = "top",
    .usage = "[FILE] [OPTIONS]",
    .summary = "Browse a profile in the terminal, live or saved",
    .description = "Press ? for the keys.\n",
    .examples = "profctl top\n"
                "profctl top --since 10s       only the last ten seconds, as they pass\n"
                "profctl top out.msgpack\n",
    .options = (const struct option_group[]){{options},
                                             {source_filter_options},
                                             {source_file_options},
                                             SOURCE_HISTORY_GROUPS,
                                             SELECTION_OPTION_GROUPS(0),
                                             {0}},
    .settings_bytes = sizeof(struct top_settings),
    .max_operands = 1,
    .run = run,
};
