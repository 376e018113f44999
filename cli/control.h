/* What the commands that act on a target have in common. */
#pragma once

#include "cli/commands.h"
#include "common/protocol/client.h"
#include "common/protocol/reply.h"

struct control_settings {
    struct selection selection;
    bool all;
    struct sampling_choices sampling;
};

/* --pid, --all and --socket; and those with the sampling options. */
extern const struct option_group control_groups[], control_sampling_groups[];

/* Sends the request, and calls `tell` with each target as the reply describes it. If the reply has
 * none, says `otherwise`. */
int control_send(const char *command, const struct control_settings *settings,
                 void (*tell)(const json_t *target), const char *otherwise, struct error *error);
/* The same for a request that is made already, which it takes. `tell` may be NULL. */
int control_request(json_t *request, const struct control_settings *settings,
                    void (*tell)(const json_t *target), const char *otherwise, struct error *error);
