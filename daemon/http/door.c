#include "daemon/http/door.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/queue.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/command.h"

#define MAX_HEADER_BYTES (16 << 10)
#define BACKLOG 64
#define REOPEN_S 5

struct visit {
    TAILQ_ENTRY(visit) link;
    struct door *door;
    struct bufferevent *stream;
    struct evhttp_connection *connection; /* NULL until it is adopted */
    struct evhttp_request *request;       /* while a reply is owed */
    bool has_asked;
    struct event *deadline, *hang_up;
    void (*left)(void *context);
    void *context;
};

struct door {
    struct event_base *base;
    struct door_handlers handlers;
    struct evhttp *http;
    struct evhttp_bound_socket *bound;
    struct http_address address;
    struct timeval timeout;
    struct event *reopening;
    TAILQ_HEAD(, visit) visits; /* oldest first */
    size_t count;               /* of those that are adopted */
};

static void stop_watching(struct visit *visit)
{
    if (visit->hang_up)
        event_free(TAKE(visit->hang_up));
}

static void visit_free(struct visit *visit)
{
    TAILQ_REMOVE(&visit->door->visits, visit, link);
    stop_watching(visit);
    event_free(visit->deadline);
    free(visit);
}

static void on_close(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct visit *visit = context;
    /* When a connection fails, libevent leaves an unanswered request to its user. */
    if (visit->request && !evhttp_request_get_connection(visit->request))
        evhttp_request_free(visit->request);
    if (visit->left)
        visit->left(visit->context);
    visit->door->count--;
    visit_free(visit);
}

/* So that idle connections cannot keep out a client that sends its request at once. */
static void make_room(struct door *door, struct visit *newcomer)
{
    struct visit *visit = TAILQ_FIRST(&door->visits);
    while (visit != newcomer && (visit->has_asked || !visit->connection))
        visit = TAILQ_NEXT(visit, link);
    evhttp_connection_free(visit->connection);
}

/* libevent 2.1 tells of a new connection only by asking for its stream. By the next turn of the
 * loop it has made the connection, which is the argument of the stream's callbacks. */
static void adopt(struct visit *visit)
{
    void *connection = NULL;
    bufferevent_getcb(visit->stream, NULL, NULL, NULL, &connection);
    bufferevent_decref(visit->stream);
    if (!connection) {
        visit_free(visit);
        return;
    }
    visit->connection = connection;
    evhttp_connection_set_closecb(connection, on_close, visit);
    event_add(visit->deadline, &visit->door->timeout);
    if (++visit->door->count > DOOR_MAX_CONNECTIONS)
        make_room(visit->door, visit);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct visit *visit = context;
    if (visit->connection)
        evhttp_connection_free(visit->connection);
    else
        adopt(visit);
}

/* Given NULL, libevent makes a stream of its own, which on_request then refuses. */
static struct bufferevent *make_stream(struct event_base *base, void *context)
{
    struct door *door = context;
    AUTO_FREE struct visit *visit = calloc(1, sizeof *visit);
    if (!visit || !(visit->deadline = evtimer_new(base, on_deadline, visit)))
        return NULL;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!stream) {
        event_free(visit->deadline);
        return NULL;
    }
    bufferevent_incref(stream);
    bufferevent_setwatermark(stream, EV_READ, 0, 2 * MAX_HEADER_BYTES);
    visit->door = door;
    visit->stream = stream;
    event_active(visit->deadline, EV_TIMEOUT, 0);
    TAILQ_INSERT_TAIL(&door->visits, visit, link);
    visit = NULL;
    return stream;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct door *door = context;
    struct visit *visit;
    TAILQ_FOREACH (visit, &door->visits, link)
        if (visit->connection == evhttp_request_get_connection(request))
            break;
    if (!visit) {
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    visit->request = request;
    visit->has_asked = true;
    event_del(visit->deadline);
    door->handlers.request(door->handlers.context, visit, request);
}

/* Whatever else the client sends is of no use, since the connection ends with the reply. */
static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct visit *visit = context;
    char ignored[4096];
    ssize_t count = recv(fd, ignored, sizeof ignored, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        evhttp_connection_free(visit->connection);
    else if (count == sizeof ignored)
        stop_watching(visit);
}

void door_await(struct visit *visit, void (*left)(void *context), void *context)
{
    visit->left = left;
    visit->context = context;
    bufferevent_disable(visit->stream, EV_READ);
    visit->hang_up = event_new(visit->door->base, bufferevent_getfd(visit->stream),
                               EV_READ | EV_PERSIST, on_readable, visit);
    if (visit->hang_up)
        event_add(visit->hang_up, NULL);
}

void door_reply(struct visit *visit, int status, const char *type, const void *body, size_t length)
{
    struct evhttp_request *request = TAKE(visit->request);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    visit->left = NULL;
    stop_watching(visit);
    event_add(visit->deadline, &visit->door->timeout);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "Connection", "close");
    /* libevent would grant an HTTP/1.0 client's wish to keep the connection. */
    while (evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection") == 0)
        continue;
    if (evbuffer_add(evhttp_request_get_output_buffer(request), body, length) < 0)
        status = HTTP_INTERNAL;
    evhttp_send_reply(request, status, NULL, NULL);
}

/* Out of descriptors, the listener would spin. This callback has no way to the door, so a timer
 * that runs all the while ends the pause. */
static void on_accept_failure(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
}

static void on_reopening(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct door *door = context;
    if (door->bound)
        evconnlistener_enable(evhttp_bound_socket_get_listener(door->bound));
}

int door_create(struct event_base *base, struct door_handlers handlers, struct door **created,
                struct error *error)
{
    struct door *door = malloc(sizeof *door);
    if (door)
        *door = (struct door){base, handlers, evhttp_new(base),
                              .reopening = event_new(base, -1, EV_PERSIST, on_reopening, door),
                              .visits = TAILQ_HEAD_INITIALIZER(door->visits)};
    if (!door || !door->http || !door->reopening ||
        event_add(door->reopening, &(struct timeval){REOPEN_S}) < 0) {
        door_destroy(door);
        return error_system(error, -ENOMEM, "cannot serve HTTP");
    }
    evhttp_set_max_headers_size(door->http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(door->http, 0);
    evhttp_set_allowed_methods(door->http, UINT16_MAX); /* the handler refuses them itself */
    evhttp_set_bevcb(door->http, make_stream, door);
    evhttp_set_gencb(door->http, on_request, door);
    *created = door;
    return 0;
}

void door_destroy(struct door *door)
{
    if (!door)
        return;
    if (door->http)
        evhttp_free(door->http);
    for (struct visit *visit; (visit = TAILQ_FIRST(&door->visits));) { /* not adopted yet */
        bufferevent_decref(visit->stream);
        visit_free(visit);
    }
    if (door->reopening)
        event_free(door->reopening);
    free(door);
}

static struct error describe(const struct http_address *address)
{
    struct error text;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo((const struct sockaddr *)&address->socket, address->length, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    error_set(&text, 0, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
    return text;
}

static int listen_at(struct door *door, const struct http_address *address, struct error *error)
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        door->base, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_CLOSE_ON_FREE,
        BACKLOG, (const struct sockaddr *)&address->socket, (int)address->length);
    if (!listener || !(door->bound = evhttp_bind_listener(door->http, listener))) {
        int code = -errno;
        if (listener)
            evconnlistener_free(listener);
        return error_system(error, code, "cannot listen on %s", describe(address).message);
    }
    evconnlistener_set_error_cb(listener, on_accept_failure);
    struct http_address actual = door->address = *address;
    getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&actual.socket, &actual.length);
    command_say("serving http://%s", describe(&actual).message);
    return 0;
}

int door_configure(struct door *door, const struct http_settings *settings, struct error *error)
{
    const struct http_address *address = &settings->address;
    if (!door->bound || memcmp(&door->address.socket, &address->socket, address->length) != 0) {
        /* The old one goes first, since the new one may have its port. */
        if (door->bound)
            evhttp_del_accept_socket(door->http, TAKE(door->bound));
        int result = listen_at(door, address, error);
        if (result < 0 && door->address.length)
            listen_at(door, &door->address, NULL);
        if (result < 0)
            return result;
    }
    door->timeout = clock_timeval(settings->timeout_ns);
    return 0;
}
