#include "cli/control.h"

static void tell(const json_t *target)
{
    bool goes_on = json_is_object(json_object_get(target, "recording"));
    command_say("discarded the recordings of %s%s", reply_label(target).text,
                goes_on ? "; sampling goes on in a new one" : "");
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    return control_send("reset", settings, tell,
                        "done; what was detached or had exited is forgotten", error);
}

const struct command reset_command = {
    .name = "reset",
    .usage = "[--pid PID | --all] [OPTIONS]",
    .summary = "Discard a target's recordings",
    .description =
        "A target that is being sampled goes on in a new recording. One that is detached,\n"
        "or has exited, is forgotten.\n",
    .examples = "profctl reset\n"
                "profctl reset --all\n",
    .options = control_groups,
    .settings_bytes = sizeof(struct control_settings),
    .run = run,
};
