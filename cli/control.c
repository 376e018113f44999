#include "cli/control.h"

#include "common/base/json_build.h"

static const struct option_spec all_options[] = {
    {"all", 'a', NULL, option_flag, offsetof(struct control_settings, all), "every target"},
    {0},
};

#define CONTROL_GROUPS                                                                             \
    {selection_pid_options, offsetof(struct control_settings, selection)}, {all_options},          \
        {selection_socket_options, offsetof(struct control_settings, selection)},

const struct option_group control_groups[] = {CONTROL_GROUPS{0}};

const struct option_group control_sampling_groups[] = {
    {sampling_options, offsetof(struct control_settings, sampling)}, CONTROL_GROUPS{0}};

int control_send(const char *command, const struct control_settings *settings,
                 void (*tell)(const json_t *target), const char *otherwise, struct error *error)
{
    json_t *request =
        client_add_sampling(client_new_request(command, &settings->selection), &settings->sampling);
    return control_request(request, settings, tell, otherwise, error);
}

int control_request(json_t *request, const struct control_settings *settings,
                    void (*tell)(const json_t *target), const char *otherwise, struct error *error)
{
    if (settings->all && settings->selection.pid) {
        json_decref(request);
        return error_set(error, COMMAND_MISUSE, "give --pid or --all, not both");
    }
    request = json_join(request, json_pack("{sb}", "all", settings->all));
    json_auto_t *reply = NULL;
    int result = client_call(settings->selection.socket, request, &reply, error);
    const json_t *targets = json_object_get(reply, "targets");
    for (size_t i = 0; tell && i < json_array_size(targets); i++)
        tell(json_array_get(targets, i));
    if (result == 0 && !json_array_size(targets))
        command_say("%s", otherwise);
    return result;
}
