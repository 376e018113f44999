#include "cli/control.h"
#include "common/view/amount.h"

static void tell(const json_t *target)
{
    const json_t *recording = json_object_get(target, "recording");
    if (!json_is_object(recording)) {
        command_say("%s was not being sampled", reply_label(target).text);
        return;
    }
    command_say("stopped %s: recording %s holds %s of CPU time from %s", reply_label(target).text,
                reply_text(recording, "uid"),
                amount_time((double)reply_number(recording, "kernel_ns")).text,
                amount_time((double)reply_number(recording, "duration_ns")).text);
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    return control_send("stop", settings, tell, "nothing is being sampled", error);
}

const struct command stop_command = {
    .name = "stop",
    .usage = "[--pid PID | --all] [OPTIONS]",
    .summary = "End the running recording",
    .description =
        "The timers and the handler leave the process. The recording stays until `reset`\n"
        "or `shutdown`.\n",
    .examples = "profctl stop; profctl dump -o out.msgpack\n"
                "profctl stop --all\n",
    .options = control_groups,
    .settings_bytes = sizeof(struct control_settings),
    .run = run,
};
