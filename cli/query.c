#include "cli/query.h"

static const struct option_spec json_options[] = {
    {"json", 0, NULL, option_flag, offsetof(struct query_settings, json), "print JSON"},
    {0},
};

const struct option_group query_groups[] = {
    {json_options},
    {selection_pid_options, offsetof(struct query_settings, selection)},
    {selection_socket_options, offsetof(struct query_settings, selection)},
    {0},
};

int query_show(const char *command, const struct query_settings *settings,
               int (*print)(const json_t *reply), struct error *error)
{
    json_auto_t *reply = NULL;
    int result = client_call(settings->selection.socket,
                             client_new_request(command, &settings->selection), &reply, error);
    if (result < 0)
        return result;
    if (!settings->json)
        return print(reply);
    json_object_del(reply, "ok");
    json_dumpf(reply, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    return 0;
}
