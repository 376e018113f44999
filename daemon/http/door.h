/* libevent's HTTP server, with the limits that it lacks: on the number of connections, and on the
 * whole time that a client takes. A connection carries one request. Event loop's thread only. */
#pragma once

#include <event2/http.h>

#include "daemon/http/settings.h"

#define DOOR_MAX_CONNECTIONS 128

struct door;
struct visit; /* one connection */

struct door_handlers {
    /* Calls door_reply or door_await. */
    void (*request)(void *context, struct visit *visit, struct evhttp_request *request);
    void *context;
};

int door_create(struct event_base *base, struct door_handlers handlers, struct door **door,
                struct error *error);
/* Closes every connection. NULL is allowed. */
void door_destroy(struct door *door);

/* Listens there and nowhere else, and logs that. After a failure it listens where it did. */
int door_configure(struct door *door, const struct http_settings *settings, struct error *error);

/* The reply will come later. If the connection ends first, `left` is called, and the visit is gone.
 */
void door_await(struct visit *visit, void (*left)(void *context), void *context);

/* The visit is not to be used afterwards. */
void door_reply(struct visit *visit, int status, const char *type, const void *body, size_t length);
