#include "cli/control.h"

static void tell(const json_t *target)
{
    command_say("detached from %s; its recordings stay until `profctl reset`",
                reply_label(target).text);
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    return control_send("detach", settings, tell, "done; there are no recordings to keep", error);
}

const struct command detach_command = {
    .name = "detach",
    .usage = "[--pid PID | --all] [OPTIONS]",
    .summary = "Stop, and let go of the process",
    .description = "Its recordings stay. `profd attach` takes it up again.\n",
    .examples = "profctl detach\n"
                "profctl detach --pid 1234\n",
    .options = control_groups,
    .settings_bytes = sizeof(struct control_settings),
    .run = run,
};
