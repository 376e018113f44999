#include "cli/commands.h"
#include "common/base/cleanup.h"
#include "common/protocol/client.h"

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    const struct selection *selection = settings;
    AUTO(client_cleanup) struct client *client = NULL;
    int result =
        client_connect(selection->socket, &client, error)
            ?: client_request(client, client_new_request("shutdown", selection), NULL, error);
    if (result < 0)
        return result;
    client_finish(client);
    command_say("the daemon has ended");
    return 0;
}

const struct command shutdown_command = {
    .name = "shutdown",
    .usage = "[OPTIONS]",
    .summary = "Detach from every target, and end the daemon",
    .description = "Its recordings are gone afterwards, so save those that matter first.\n",
    .examples = "profctl dump -o out.msgpack && profctl shutdown\n",
    .options = (const struct option_group[]){{selection_socket_options}, {0}},
    .settings_bytes = sizeof(struct selection),
    .run = run,
};
