#include "cli/query.h"

const struct option_spec query_json_options[] = {
    {"json", 0, NULL, option_flag, offsetof(struct query_settings, json), "print JSON"},
    {0},
};

const struct option_group query_groups[] = {QUERY_OPTION_GROUPS, {0}};

int query_show(const char *command, const struct query_settings *settings,
               int (*print)(const json_t *reply), struct error *error)
{
    json_auto_t *reply = NULL;
    int result = client_call(settings->selection.socket,
                             client_new_request(command, &settings->selection), &reply, error);
    return result ?: query_print(settings, reply, print);
}

int query_print(const struct query_settings *settings, json_t *reply,
                int (*print)(const json_t *reply))
{
    if (!settings->json)
        return print(reply);
    json_object_del(reply, "ok");
    json_dumpf(reply, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    return 0;
}
