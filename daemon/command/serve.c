#include <grp.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/protocol/client.h"
#include "common/symbols/debug_dirs.h"
#include "daemon/command/commands.h"
#include "daemon/command/host.h"
#include "daemon/profiler/profiler.h"
#include "daemon/server/server.h"

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)

enum {
    MMAP_THRESHOLD_BYTES = 256 << 10
};

struct settings {
    struct selection selection;
    struct audience audience;
    uint64_t memory_bytes, timeout_ns;
    uint32_t starter_fd;
    struct debug_dirs debug_dirs;
    struct continuous_options continuous;
    bool check;
};

static int parse_group(const char *text, void *field, struct error *error)
{
    struct audience *audience = field;
    const struct group *group = getgrnam(text);
    audience->has_group = true;
    if (group)
        audience->group = group->gr_gid;
    else if (options_number(text, 0, UINT32_MAX - 1, &audience->group, NULL) < 0)
        return error_set(error, -EINVAL, "there is no group '%s'", text);
    return 0;
}

static const struct option_spec options[] = {
    {"config", 'c', "FILE", option_text, offsetof(struct settings, continuous.config_path),
     "profile the services of this file, and keep their\nhistory; SIGHUP reads it again"},
    {"check", 0, NULL, option_flag, offsetof(struct settings, check), "only check the config"},
    {"unit-directory", 0, "DIR", option_text, offsetof(struct settings, continuous.unit_directory),
     "with a config: also profile each unit that has its\nname in DIR, as profd@.service arranges"},
    {"allow-group", 0, "GROUP", parse_group, offsetof(struct settings, audience),
     "as root: let members of GROUP profile their own processes"},
    {"allow-all", 0, NULL, option_flag, offsetof(struct settings, audience.everyone),
     "as root: let every user profile their own processes"},
    {"client-timeout", 0, "TIME", option_duration, offsetof(struct settings, timeout_ns),
     "cut off a client that stalls for this long (30s)"},
    {"starter-fd", 0, "FD", option_count, offsetof(struct settings, starter_fd), NULL},
    {0},
};

static int run(void *context, const struct operands *operands, struct error *error)
{
    (void)operands;
    const struct settings *settings = context;
    const char *config = settings->continuous.config_path;
    if (!config && (settings->check || settings->continuous.unit_directory))
        return error_set(error, COMMAND_MISUSE, "--check and --unit-directory need --config FILE");
    if (settings->check)
        return continuous_check(config, stdout, error);
    bool shared = settings->audience.everyone || settings->audience.has_group;
    if (settings->audience.everyone && settings->audience.has_group)
        return error_set(error, COMMAND_MISUSE, "give --allow-group or --allow-all, not both");
    if (shared && geteuid() != 0)
        return error_set(error, -EPERM, "only root can open a daemon to other users");
    struct server_options server = {
        .audience = settings->audience,
        .memory_bytes = settings->memory_bytes ?: PROFILER_DEFAULT_MEMORY_BYTES,
        .debug_dirs = settings->debug_dirs.items,
        .timeout_ns = settings->timeout_ns ?: DEFAULT_TIMEOUT_NS,
        .starter_fd = settings->starter_fd ? (int)settings->starter_fd : -1,
        .continuous = settings->continuous,
    };
    int result =
        endpoint_find(settings->selection.socket, shared ? ENDPOINT_SYSTEM : ENDPOINT_PRIVATE,
                      &server.endpoint, error);
    if (result == 0 && !settings->starter_fd)
        result = supervisor_init(&server.supervisor, error);
    if (result < 0)
        return result;
    prctl(PR_SET_NAME, "profd"); /* a background daemon is run as /proc/self/exe */
    /* Left to itself, glibc raises this after the first snapshot, and keeps later ones' memory. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    host_prepare();
    if (config)
        signal(SIGHUP, SIG_DFL); /* under nohup too */
    AUTO_CLOSE int signals = server.signal_fd = host_catch_termination(error);
    return signals < 0 ? signals : server_run(&server, error);
}

const struct command serve_command = {
    .name = "serve",
    .usage = "[OPTIONS]",
    .summary = "Run the daemon in the foreground",
    .description = "It detaches from every target and ends on SIGINT, SIGTERM or `profctl "
                   "shutdown`.\nOnly its own user and root can connect, unless root allows more.\n",
    .examples = "profd serve --max-memory 64M\n"
                "profd serve --config profd.conf --check\n"
                "sudo profd serve --allow-group developers\n",
    .options =
        (const struct option_group[]){
            {selection_socket_options, offsetof(struct settings, selection)},
            {host_memory_options, offsetof(struct settings, memory_bytes)},
            {debug_dirs_options, offsetof(struct settings, debug_dirs)},
            {options},
            {0},
        },
    .settings_bytes = sizeof(struct settings),
    .run = run,
};
