#include "common/base/cleanup.h"
#include "daemon/command/child.h"
#include "daemon/command/commands.h"
#include "daemon/command/host.h"
#include "daemon/command/oneshot.h"
#include "daemon/command/run_environment.h"
#include "daemon/engine/engine.h"

static bool start(const struct child *child, struct oneshot *oneshot)
{
    struct error error;
    if (oneshot_start(oneshot, child->pid, true, &error) == 0)
        return true;
    command_say("%s runs without being profiled: %s", child->name, error.message);
    return false;
}

/* Sees the command to its end, whatever else happens. Returns whether a profile was lost. */
static bool accompany(struct child *child, struct oneshot *oneshot, const struct sampling *options)
{
    struct error error;
    if (options->heap_interval_bytes)
        entry_gate_watch(&child->entry, child->pid, child->name);
    /* BPF takes a moment to load, and then follows an exec by itself. The heap hooks do not. */
    bool early = engine_begins_with_bpf(options) && !options->heap_interval_bytes;
    bool sampling = early && start(child, oneshot);
    if (child_exec(child, &error) < 0) {
        command_say("%s", error.message);
        sampling = false;
    } else if (!early) {
        sampling = start(child, oneshot);
    }
    entry_gate_open(&child->entry);
    child_wait(child);
    if (!sampling || oneshot_finish(oneshot, &error) == 0)
        return false;
    command_say("%s", error.message);
    return true;
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    AUTO(oneshot_deinit) struct oneshot oneshot = {0};
    struct child child = {0};
    struct sampling options =
        sampling_resolve(SAMPLING_DEFAULTS, &((const struct oneshot_settings *)settings)->sampling);
    int result = engine_check(&options, error)
                     ?: oneshot_open(&oneshot, settings, operands->items[0], error);
    if (result < 0)
        return result;
    oneshot.hall = run_environment_prepare();
    result = child_fork(&child, operands->items, error);
    if (result < 0)
        return result;
    host_prepare();
    bool lost = accompany(&child, &oneshot, &options);
    oneshot_deinit(&oneshot);
    return child_mirror_end(child_reap(&child)) ?: lost;
}

const struct command run_command = {
    .name = "run",
    .usage = "[OPTIONS] -- COMMAND [ARGUMENT...]",
    .summary = "Run a command, and profile it and its children",
    .description =
        "The command keeps its input, output, terminal and signals, and profd ends with\n"
        "its exit status. The profile is saved however it ends; the summary goes to "
        "stderr.\n",
    .examples = "profd run -- python3 script.py\n"
                "profd run -o build.msgpack -- make -j4\n",
    .options =
        (const struct option_group[]){
            {oneshot_options},
            {sampling_options, offsetof(struct oneshot_settings, sampling)},
            {debug_dirs_options, offsetof(struct oneshot_settings, debug_dirs)},
            {host_memory_options, offsetof(struct oneshot_settings, memory_bytes)},
            {0},
        },
    .settings_bytes = sizeof(struct oneshot_settings),
    .min_operands = 1,
    .max_operands = COMMAND_ANY_OPERANDS,
    .in_order = true,
    .run = run,
};
