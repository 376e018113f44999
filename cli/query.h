/* What the commands that ask the daemon a question have in common. */
#pragma once

#include "cli/commands.h"
#include "common/protocol/client.h"
#include "common/protocol/reply.h"

struct query_settings {
    struct selection selection;
    bool json;
};

/* --json, --pid and --socket: as entries of an option_group list, and as a whole one. */
#define QUERY_OPTION_GROUPS                                                                        \
    {query_json_options}, {selection_pid_options, offsetof(struct query_settings, selection)},     \
    {                                                                                              \
        selection_socket_options, offsetof(struct query_settings, selection)                       \
    }
extern const struct option_spec query_json_options[];
extern const struct option_group query_groups[];

/* Prints the reply, as JSON or with `print`. */
int query_show(const char *command, const struct query_settings *settings,
               int (*print)(const json_t *reply), struct error *error);
int query_print(const struct query_settings *settings, json_t *reply,
                int (*print)(const json_t *reply));
