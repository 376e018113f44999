/* What the commands that ask the daemon a question have in common. */
#pragma once

#include "cli/commands.h"
#include "common/protocol/client.h"
#include "common/protocol/reply.h"

struct query_settings {
    struct selection selection;
    bool json;
};

/* --json, --pid and --socket. */
extern const struct option_group query_groups[];

/* Prints the reply, as JSON or with `print`. */
int query_show(const char *command, const struct query_settings *settings,
               int (*print)(const json_t *reply), struct error *error);
