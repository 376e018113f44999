#include <poll.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/json_build.h"
#include "common/protocol/reply.h"
#include "common/view/amount.h"
#include "daemon/command/background.h"
#include "daemon/command/commands.h"
#include "daemon/command/host.h"
#include "daemon/command/oneshot.h"
#include "daemon/target/procfs.h"

#define DAEMON_PATIENCE_NS (10 * NS_PER_S)

enum {
    DAEMON_RETRY_US = 20000
};

struct settings {
    struct oneshot_settings oneshot;
    struct selection selection;
    struct scope_choices scope;
    uint64_t duration_ns;
    bool paused;
};

static const struct option_spec options[] = {
    {"duration", 'd', "TIME", option_duration, offsetof(struct settings, duration_ns),
     "sample for this long (10s, 500ms, 1.5m), save the\nprofile, and print a summary"},
    {"paused", 0, NULL, option_flag, offsetof(struct settings, paused),
     "do not sample until `profctl start`"},
    {0},
};

/* A duration of 0 has no end. */
static void wait_for_end(int signals, int exits, uint64_t duration_ns)
{
    struct pollfd events[] = {{signals, POLLIN}, {exits, POLLIN}};
    struct timespec timeout = clock_timespec(duration_ns);
    ppoll(events, LENGTH(events), duration_ns ? &timeout : NULL, NULL);
    if (events[1].revents)
        command_say("the process has exited");
}

static int record_here(const struct settings *settings, pid_t pid, const struct scope *scope,
                       struct error *error)
{
    struct procfs_stat stat = {.name = "process"};
    AUTO_CLOSE int dir = procfs_open(pid);
    if (dir >= 0)
        procfs_stat(dir, &stat);
    char label[sizeof scope->name];
    snprintf(label, sizeof label, pid ? "%s (pid %d)" : "%s", pid ? stat.name : scope->name, pid);
    AUTO(oneshot_deinit) struct oneshot oneshot = {.scope = *scope};
    int result = oneshot_open(&oneshot, &settings->oneshot, pid ? stat.name : scope->name, error);
    if (result < 0)
        return result;
    host_prepare();
    AUTO_CLOSE int signals = host_catch_termination(error);
    result = signals < 0 ? signals : oneshot_start(&oneshot, pid, false, error);
    if (result < 0)
        return result;
    if (settings->duration_ns)
        command_say("sampling %s for %s; Ctrl-C ends it early", label,
                    amount_time((double)settings->duration_ns).text);
    else
        command_say("sampling %s until %s", label,
                    pid ? "it exits; Ctrl-C ends it early" : "Ctrl-C");
    wait_for_end(signals, profiler_exit_fd(oneshot.profiler), settings->duration_ns);
    return oneshot_finish(&oneshot, error);
}

/* Another `profd attach` may be starting a daemon just now, or one may be on its way out. A daemon
 * that has answered stays for as long as we are connected. */
static int reach_daemon(const struct settings *settings, struct client **client,
                        struct error *error)
{
    const char *socket = settings->selection.socket;
    const struct oneshot_settings *oneshot = &settings->oneshot;
    for (uint64_t deadline_ns = clock_now_ns() + DAEMON_PATIENCE_NS;; usleep(DAEMON_RETRY_US)) {
        int result = client_connect(socket, client, error);
        if (result == 0 && (oneshot->memory_bytes || oneshot->debug_dirs.items[0]))
            command_say(
                "a daemon is running already, and keeps its own --max-memory and --debug-dir");
        if (result == -ECONNREFUSED)
            result = background_start(socket, oneshot->memory_bytes, &oneshot->debug_dirs, client,
                                      error);
        if (result == 0)
            result = client_request(*client, client_new_request("status", &settings->selection),
                                    NULL, error);
        if ((result != -EADDRINUSE && result != -ECONNRESET) || clock_now_ns() > deadline_ns)
            return result;
        client_destroy(TAKE(*client));
    }
}

static int attach_one(struct client *client, const struct settings *settings, pid_t pid,
                      struct error *error)
{
    json_t *request = client_add_sampling(
        client_new_request("attach", &(struct selection){.pid = pid}), &settings->oneshot.sampling);
    const struct scope_choices *scope = &settings->scope;
    json_t *fields =
        json_pack("{sb ss* ss* so*}", "paused", settings->paused, "cgroup", scope->cgroup, "unit",
                  scope->unit, "all", scope->all ? json_true() : NULL);
    request = json_join(request, fields);
    json_auto_t *reply = NULL;
    int result = client_request(client, request, &reply, error);
    if (result < 0)
        return result;
    struct reply_label label = reply_label(json_array_get(json_object_get(reply, "targets"), 0));
    if (settings->paused)
        command_say("attached to %s; `profctl start` begins sampling", label.text);
    else
        command_say("sampling %s; next: `profctl report`, or `profctl stop`", label.text);
    return 0;
}

/* A pid that fails does not keep the others from being attached. */
static int attach_by_daemon(const struct settings *settings, const pid_t *pids, size_t count,
                            struct error *error)
{
    AUTO(client_cleanup) struct client *client = NULL;
    int result = reach_daemon(settings, &client, error), status = EXIT_SUCCESS;
    for (size_t i = 0; i < count && result == 0; i++) {
        if (attach_one(client, settings, pids[i], error) < 0) {
            command_say("%s", error->message);
            status = EXIT_FAILURE;
        }
    }
    if (client)
        client_finish(client); /* a daemon that was started in vain is gone by then */
    return result ?: status;
}

static pid_t parent_of(pid_t pid)
{
    struct procfs_stat stat;
    AUTO_CLOSE int dir = procfs_open(pid);
    return dir >= 0 && procfs_stat(dir, &stat) >= 0 ? stat.parent : 0;
}

/* The one from which the others descend by way of each other, as in `pidof nginx`; or 0. */
static pid_t find_head(const pid_t *pids, size_t count)
{
    pid_t head = 0;
    for (size_t i = 0; i < count; i++) {
        pid_t parent = parent_of(pids[i]);
        size_t place = 0;
        while (place < count && pids[place] != parent)
            place++;
        if (place < count)
            continue;
        if (head && head != pids[i])
            return 0;
        head = pids[i];
    }
    return head;
}

static int read_pid(const struct settings *settings, const char *word, pid_t *pid,
                    struct error *error)
{
    uint64_t bytes;
    int result = option_pid(word, pid, error);
    if (result < 0 && settings->oneshot.sampling.heap_interval_bytes &&
        option_size(word, &bytes, NULL) == 0)
        error_set(error, result, "'%s' is not a process id; did you mean --heap=%s?", word, word);
    return result;
}

static int run(void *context, const struct operands *operands, struct error *error)
{
    struct settings *settings = context;
    struct scope scope;
    if (scope_resolve(&settings->scope, operands->count, &scope, error) < 0)
        return COMMAND_MISUSE;
    size_t count = operands->count ?: 1; /* a scope goes as a pid of 0 */
    AUTO_FREE pid_t *pids = calloc(count, sizeof *pids);
    if (!pids)
        return error_system(error, -ENOMEM, "cannot attach");
    for (size_t i = 0; i < operands->count; i++)
        if (read_pid(settings, operands->items[i], &pids[i], error) < 0)
            return COMMAND_MISUSE;
    if (settings->paused && settings->oneshot.sampling.title)
        return error_set(error, COMMAND_MISUSE,
                         "--paused begins no recording; give --title to `profctl start`");
    bool in_background =
        !settings->duration_ns && !settings->oneshot.output && !settings->oneshot.format;
    if (in_background && settings->oneshot.metric)
        return error_set(error, COMMAND_MISUSE,
                         "without -d, -o or --format nothing is saved; give --metric to profctl");
    if (in_background)
        return attach_by_daemon(settings, pids, count, error);
    if (settings->paused)
        return error_set(error, COMMAND_MISUSE, "--paused does not go with -d, -o or --format");
    if (count == 1)
        return record_here(settings, pids[0], &scope, error);
    pid_t head = find_head(pids, count);
    if (!head || settings->oneshot.sampling.no_children)
        return error_set(error, COMMAND_MISUSE,
                         "-d, -o and --format take one PID, or a process and its children; give a "
                         "common ancestor and --children, or leave them out and use profctl");
    command_say("the others descend from %d, so this covers it and all its children", head);
    settings->oneshot.sampling.children = true;
    return record_here(settings, head, &scope, error);
}

const struct command attach_command = {
    .name = "attach",
    .usage = "PID...|--cgroup PATH|--unit NAME|--all [OPTIONS]",
    .summary = "Sample a running process",
    .description =
        "With -d or -o it works in one step and without a daemon: it samples, detaches,\n"
        "saves the profile and prints a summary, also on Ctrl-C or if the process exits.\n"
        "Otherwise it hands the process to the daemon, which it starts if need be, and\n"
        "returns; the sampling options become the defaults of `profctl start`.\n",
    .examples = "profd attach 1234 -d 10s\n"
                "profd attach $(pidof nginx) -d 10s\n"
                "profd attach 1234 -d 1m --children -o build.msgpack\n"
                "sudo profd attach --unit nginx --kernel -d 10s\n"
                "profd attach $(pidof redis-server); profctl report; profctl detach\n",
    .options =
        (const struct option_group[]){
            {options},
            {scope_options, offsetof(struct settings, scope)},
            {oneshot_options, offsetof(struct settings, oneshot)},
            {sampling_options, offsetof(struct settings, oneshot.sampling)},
            {debug_dirs_options, offsetof(struct settings, oneshot.debug_dirs)},
            {host_memory_options, offsetof(struct settings, oneshot.memory_bytes)},
            {selection_socket_options, offsetof(struct settings, selection)},
            {0},
        },
    .settings_bytes = sizeof(struct settings),
    .max_operands = COMMAND_ANY_OPERANDS,
    .run = run,
};
