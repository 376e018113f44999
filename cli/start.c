#include "cli/control.h"

static void tell(const json_t *target)
{
    command_say("sampling %s, in recording %s", reply_label(target).text,
                reply_text(json_object_get(target, "recording"), "uid"));
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    return control_send("start", settings, tell, "no process is attached, so nothing has begun",
                        error);
}

const struct command start_command = {
    .name = "start",
    .usage = "[--pid PID | --all] [OPTIONS]",
    .summary = "Begin a new recording",
    .description =
        "A recording that is running ends first. Earlier ones stay: see `profctl list`.\n"
        "Sampling options that are left out are as they were given to `profd attach`.\n",
    .examples = "profctl start\n"
                "profctl start --title warm-cache --rate 100 --pid 1234\n",
    .options = control_sampling_groups,
    .settings_bytes = sizeof(struct control_settings),
    .run = run,
};
