#include "common/protocol/mark.h"
#include "cli/control.h"

#include "common/base/json_build.h"

static int run(void *settings, const struct operands *operands, struct error *error)
{
    const struct control_settings *control = settings;
    const char *name;
    if (mark_parse_name(operands->items[0], &name, error) < 0)
        return COMMAND_MISUSE;
    json_t *request =
        json_join(client_new_request("mark", &control->selection), json_pack("{ss}", "name", name));
    return control_request(request, control, NULL, "nothing is being sampled", error);
}

const struct command mark_command = {
    .name = "mark",
    .usage = "[--pid PID | --all] [OPTIONS] NAME",
    .summary = "Add a marker to the running recording",
    .description = "The marker has the present time, and belongs to no thread. It shows in the\n"
                   "timeline view, and in the gecko and html formats.\n",
    .examples = "profctl mark 'load test begins'\n"
                "profctl mark --all deploy\n",
    .options = control_groups,
    .settings_bytes = sizeof(struct control_settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
