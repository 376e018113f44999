#include "common/protocol/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/command.h"
#include "common/base/json_build.h"
#include "common/protocol/endpoint.h"
#include "common/protocol/wire.h"

enum {
    SILENCE_LIMIT_S = 120,
    READ_BYTES = WIRE_CHUNK_BYTES + 16,
};

struct client {
    int fd;
    ARRAY(uint8_t) input; /* the latest message */
};

const struct option_spec selection_socket_options[] = {
    {"socket", 0, "PATH", option_text, offsetof(struct selection, socket),
     "the daemon's socket (also: PROFD_SOCKET)"},
    {0},
};

const struct option_spec selection_pid_options[] = {
    {"pid", 'p', "PID", option_pid, offsetof(struct selection, pid),
     "the target, if there are several"},
    {0},
};

const struct option_spec selection_recording_options[] = {
    {"recording", 0, "UID", option_text, offsetof(struct selection, recording),
     "a recording from `profctl list` (the newest)"},
    {0},
};

static int explain_connect(const char *path, int code, struct error *error)
{
    struct stat status;
    if (code == -ENOENT)
        return error_set(error, -ECONNREFUSED,
                         "no daemon is running (there is no socket at %s); `profd attach PID` "
                         "starts one",
                         path);
    if (code == -ECONNREFUSED && stat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return error_set(error, -ENOTSOCK, "%s is not a socket; check --socket and PROFD_SOCKET",
                         path);
    if (code == -ECONNREFUSED)
        return error_set(error, code,
                         "no daemon is running: the socket %s is stale, left by one that was "
                         "killed; `profd attach PID` starts a new one",
                         path);
    if (code == -EACCES)
        return error_set(
            error, code,
            "permission denied: the socket %s is private to another user; use sudo or a "
            "socket of your own, or have root run `profd serve --allow-group GROUP`",
            path);
    if (code == -EAGAIN)
        return error_set(error, code, "the daemon at %s accepts no connections; is it stopped?",
                         path);
    return error_system(error, code, "cannot connect to %s", path);
}

/* Anyone may have put a socket there, and could then feed us false profiles. */
static int check_daemon(int fd, const char *path, struct error *error)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_system(error, -errno, "cannot tell who listens on %s", path);
    if (peer.uid != 0 && peer.uid != geteuid())
        return error_set(error, -EPERM,
                         "the daemon at %s belongs to user %u, and only your own or root's is "
                         "trusted; run this as that user, or use another --socket",
                         path, peer.uid);
    return 0;
}

int client_adopt(int fd, struct client **client, struct error *error)
{
    struct timeval timeout = {SILENCE_LIMIT_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    *client = calloc(1, sizeof **client);
    if (!*client) {
        close(fd);
        return error_system(error, -ENOMEM, "cannot connect to the daemon");
    }
    (*client)->fd = fd;
    return 0;
}

int client_connect(const char *socket, struct client **client, struct error *error)
{
    struct endpoint endpoint, system;
    int result = endpoint_find(socket, ENDPOINT_PRIVATE, &endpoint, error);
    if (result < 0)
        return result;
    AUTO_CLOSE int fd = endpoint_connect(&endpoint);
    int failure = fd;
    if ((fd == -ENOENT || fd == -ECONNREFUSED) && endpoint.kind == ENDPOINT_PRIVATE &&
        endpoint_find(NULL, ENDPOINT_SYSTEM, &system, NULL) == 0 &&
        (fd = endpoint_connect(&system)) >= 0)
        endpoint = system;
    if (fd < 0) {
        result = explain_connect(endpoint_path(&endpoint), failure, error);
        if (fd == -EACCES && failure != fd)
            error_set(
                error, result,
                "root's daemon at %s is closed to you: use sudo or, if it is shared, "
                "join its group and log in again. `profd attach PID` starts a daemon of your own",
                endpoint_path(&system));
        return result;
    }
    result = check_daemon(fd, endpoint_path(&endpoint), error);
    return result < 0 ? result : client_adopt(take_fd(&fd), client, error);
}

void client_destroy(struct client *client)
{
    if (!client)
        return;
    close(client->fd);
    ARRAY_FREE(&client->input);
    free(client);
}

void client_finish(struct client *client)
{
    char rest[256];
    shutdown(client->fd, SHUT_WR);
    while (TEMP_FAILURE_RETRY(read(client->fd, rest, sizeof rest)) > 0)
        continue;
}

int client_fd(const struct client *client)
{
    return client->fd;
}

static int send_request(struct client *client, json_t *taken, struct error *error)
{
    json_auto_t *request = taken;
    AUTO(msgpack_sbuffer_destroy) msgpack_sbuffer out = {0};
    if (wire_encode(&out, request) < 0)
        return error_system(error, -ENOMEM, "cannot make the request");
    /* A daemon that has hung up has usually said why, and reading the reply will tell. */
    if (TEMP_FAILURE_RETRY(send(client->fd, out.data, out.size, MSG_NOSIGNAL)) < 0 &&
        errno != EPIPE && errno != ECONNRESET)
        return error_system(error, -errno, "cannot send to the daemon");
    return 0;
}

static int explain_receive(ssize_t got, struct error *error)
{
    if (got == 0 || errno == ECONNRESET)
        return error_set(error, -ECONNRESET,
                         "the daemon hung up before its reply was complete: it has ended, or this "
                         "client read too slowly; `profctl status` tells which");
    if (errno == EAGAIN)
        return error_set(error, -ETIMEDOUT, "the daemon has not answered for %d s; is it stopped?",
                         SILENCE_LIMIT_S);
    return error_system(error, -errno, "cannot read from the daemon");
}

/* Peeks first, so as to take exactly one message off the socket. */
static int receive_message(struct client *client, struct wire_message *message, struct error *error)
{
    struct wire_scanner scanner = {0};
    int result = 0;
    for (client->input.count = 0; result == 0;) {
        size_t had = client->input.count;
        if (ARRAY_RESERVE(&client->input, had + READ_BYTES) < 0)
            return error_system(error, -ENOMEM, "cannot read from the daemon");
        uint8_t *tail = client->input.items + had;
        ssize_t got = TEMP_FAILURE_RETRY(recv(client->fd, tail, READ_BYTES, MSG_PEEK));
        if (got <= 0)
            return explain_receive(got, error);
        result = wire_scan(&scanner, client->input.items, had + got, WIRE_MAX_REPLY_BYTES, error);
        if (result < 0)
            break;
        client->input.count = result ? scanner.offset : had + got;
        got = recv(client->fd, tail, client->input.count - had, MSG_WAITALL);
        if (got <= 0)
            return explain_receive(got, error);
    }
    if (result > 0)
        result = wire_decode(client->input.items, client->input.count, message, error);
    if (result < 0)
        return error_set(error, -EPROTO, "the socket does not answer as profd does: %s",
                         error->message);
    return 0;
}

/* Chunks that precede the reply go to `snapshot`, if there is one. */
static int receive_reply(struct client *client, struct client_snapshot *snapshot, json_t **reply,
                         struct error *error)
{
    struct wire_message message = {0};
    int result;
    while ((result = receive_message(client, &message, error)) == 0 && !message.map) {
        if (!snapshot || !message.chunk_bytes)
            return error_set(error, -EPROTO, "the daemon sent an unexpected chunk");
        if (ARRAY_APPEND(&snapshot->bytes, message.chunk, message.chunk_bytes) < 0)
            return error_system(error, -ENOMEM, "cannot hold the snapshot");
    }
    json_auto_t *map = message.map;
    if (result == 0)
        result = wire_check_reply(map, error);
    if (result == 0 && reply)
        *reply = TAKE(map);
    return result;
}

int client_request(struct client *client, json_t *request, json_t **reply, struct error *error)
{
    int result = send_request(client, request, error);
    return result < 0 ? result : receive_reply(client, NULL, reply, error);
}

static json_t *optional_number(json_int_t number)
{
    return number ? json_integer(number) : NULL;
}

static json_t *optional_text(const char *text)
{
    return text ? wire_text(text) : NULL;
}

json_t *client_new_request(const char *command, const struct selection *selection)
{
    return json_pack("{ss so* so*}", "command", command, "pid", optional_number(selection->pid),
                     "recording", optional_text(selection->recording));
}

json_t *client_add_sampling(json_t *request, const struct sampling_choices *choices)
{
    if (choices->heap_interval_bytes || choices->no_heap)
        request = json_join(
            request, json_pack("{sI}", "heap",
                               (json_int_t)(choices->no_heap ? 0 : choices->heap_interval_bytes)));
    json_t *children = choices->children ? json_true() : NULL;
    return json_join(request, json_pack("{ss* ss* ss* so* so* so* so*}", "engine", choices->engine,
                                        "mode", choices->mode, "signal", choices->signal, "rate",
                                        optional_number(choices->rate_hz), "children",
                                        choices->no_children ? json_false() : children, "kernel",
                                        choices->kernel ? json_true() : NULL, "title",
                                        optional_text(choices->title)));
}

int client_call(const char *socket, json_t *request, json_t **reply, struct error *error)
{
    AUTO(client_cleanup) struct client *client = NULL;
    int result = client_connect(socket, &client, error);
    if (client)
        return client_request(client, request, reply, error);
    json_decref(request);
    return result;
}

static int receive_snapshot(struct client *client, struct client_snapshot *snapshot,
                            struct error *error)
{
    json_auto_t *reply = NULL;
    snapshot->bytes.count = 0;
    int result = receive_reply(client, snapshot, &reply, error);
    snapshot->last = !json_is_true(json_object_get(reply, "running"));
    return result;
}

/* Reading a large program's debug information takes seconds. A log needs fewer lines about it. */
static int await_snapshot(struct client *client, struct error *error)
{
    int step_s = isatty(STDERR_FILENO) ? 1 : 10;
    for (int waited_s = step_s; waited_s <= SILENCE_LIMIT_S; waited_s += step_s) {
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){client->fd, POLLIN}, 1, step_s * 1000)) != 0)
            return 0;
        command_say("waiting for the daemon to name the functions (%d s so far)", waited_s);
    }
    errno = EAGAIN;
    return explain_receive(-1, error);
}

int client_fetch(struct client *client, json_t *request, struct client_snapshot *snapshot,
                 struct error *error)
{
    return send_request(client, request, error) ?: await_snapshot(client, error) ?: receive_snapshot(client, snapshot, error);
}

int client_dump(const struct selection *selection, struct client_snapshot *snapshot,
                struct error *error)
{
    AUTO(client_cleanup) struct client *client = NULL;
    int result = client_connect(selection->socket, &client, error);
    if (!client)
        return result;
    return client_fetch(client, client_new_request("dump", selection), snapshot, error);
}

int client_subscribe(struct client *client, const struct selection *selection, uint32_t interval_ms,
                     struct error *error)
{
    json_t *request = json_join(client_new_request("subscribe", selection),
                                json_pack("{sI}", "interval_ms", (json_int_t)interval_ms));
    return send_request(client, request, error);
}

int client_next_snapshot(struct client *client, struct client_snapshot *snapshot,
                         struct error *error)
{
    /* The interval may be longer than the silence that is tolerated within a reply. */
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){client->fd, POLLIN}, 1, -1));
    return receive_snapshot(client, snapshot, error);
}

void client_snapshot_deinit(struct client_snapshot *snapshot)
{
    ARRAY_FREE(&snapshot->bytes);
}
