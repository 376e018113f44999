/* The client's end of the control protocol (docs/protocol.md). Calls block. Not thread-safe. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "common/base/array.h"
#include "common/base/options.h"
#include "common/protocol/sampling.h"

struct client;

/* Which daemon, and what in it. A zeroed one means the default socket, the only target, and its
 * newest recording. */
struct selection {
    const char *socket;
    pid_t pid;
    const char *recording; /* a uid, or the start of one */
};

/* Option tables for a struct selection: --socket, --pid and --recording. */
extern const struct option_spec selection_socket_options[], selection_pid_options[],
    selection_recording_options[];

/* The three as entries of an option_group list, for a selection at `offset` in the settings. */
#define SELECTION_OPTION_GROUPS(offset)                                                            \
    {selection_pid_options, (offset)}, {selection_recording_options, (offset)},                    \
    {                                                                                              \
        selection_socket_options, (offset)                                                         \
    }

/* An encoded snapshot. Start zeroed, reuse at will, release with client_snapshot_deinit. */
struct client_snapshot {
    ARRAY(uint8_t) bytes;
    bool last; /* of a subscription: the recording has ended, and no more will come */
};

/* `socket` may be NULL. -ECONNREFUSED if no daemon listens. */
int client_connect(const char *socket, struct client **client, struct error *error);
/* Takes a connected socket, also on failure. */
int client_adopt(int fd, struct client **client, struct error *error);
void client_destroy(struct client *client);

/* Says that no request will follow, and waits for the daemon to hang up, as it does on exit. */
void client_finish(struct client *client);

/* Sends `request`, which it takes, also on failure; NULL counts as lack of memory. The daemon's
 * refusal is a failure. `reply` may be NULL; otherwise release it with json_decref. */
int client_request(struct client *client, json_t *request, json_t **reply, struct error *error);

/* A request for `command` with the selection's pid and recording, or NULL. */
json_t *client_new_request(const char *command, const struct selection *selection);

/* Adds the choices to a request, which it takes, and returns it or NULL. */
json_t *client_add_sampling(json_t *request, const struct sampling_choices *choices);

/* Connects, sends one request as client_request does, and hangs up. */
int client_call(const char *socket, json_t *request, json_t **reply, struct error *error);

/* Sends a request for a snapshot, as client_request does, and receives that. */
int client_fetch(struct client *client, json_t *request, struct client_snapshot *snapshot,
                 struct error *error);

/* Connects, fetches one snapshot, and hangs up. */
int client_dump(const struct selection *selection, struct client_snapshot *snapshot,
                struct error *error);

/* Asks for a snapshot now, then one every `interval_ms` (at least 100) while the recording runs,
 * and a last one when it has ended. A refusal is reported by client_next_snapshot. The daemon
 * hangs up on a client that leaves data unread for 30 s, so keep reading, or subscribe anew. */
int client_subscribe(struct client *client, const struct selection *selection, uint32_t interval_ms,
                     struct error *error);
int client_next_snapshot(struct client *client, struct client_snapshot *snapshot,
                         struct error *error);
/* Polls readable once the next snapshot has begun to arrive: the client never reads ahead. */
int client_fd(const struct client *client);

void client_snapshot_deinit(struct client_snapshot *snapshot);

static inline void client_cleanup(struct client **client)
{
    client_destroy(*client);
}
