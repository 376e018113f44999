#include "common/view/stacks.h"
#include "cli/commands.h"
#include "cli/query.h"
#include "cli/source.h"
#include "common/base/cleanup.h"

static int run(void *opaque, const struct operands *operands, struct error *error)
{
    (void)operands;
    const struct query_settings *settings = opaque;
    AUTO(client_cleanup) struct client *client = NULL;
    AUTO(client_snapshot_deinit) struct client_snapshot snapshot = {0};
    AUTO(profile_deinit) struct profile profile = {0};
    return client_connect(settings->selection.socket, &client, error)
               ?: client_fetch(client, client_new_request("stacks", &settings->selection), &snapshot,
                               error)
               ?: source_decode(&(struct source){0}, &snapshot, &profile, error)
               ?: stacks_write(stdout, &profile, settings->json);
}

const struct command stacks_command = {
    .name = "stacks",
    .usage = "[OPTIONS]",
    .summary = "Show where every thread is now",
    .description = "Threads with the same state and stack are shown together, innermost call\n"
                   "first. The target has to be attached, but need not be sampled.\n",
    .examples = "profd attach 1234 --paused\n"
                "profctl stacks\n"
                "profctl stacks --json --pid 1234\n",
    .options = query_groups,
    .settings_bytes = sizeof(struct query_settings),
    .run = run,
};
