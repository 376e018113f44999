/* The clients of a server. Each takes turns: a request is read, carried out on a worker, and its
 * reply written, before the next is looked at. All of this runs on the event loop's thread. */
#pragma once

#include <event2/bufferevent.h>

#include "common/protocol/wire.h"
#include "daemon/server/quota.h"
#include "daemon/server/service.h"
#include "daemon/server/workers.h"

enum connection_state {
    CONNECTION_READING,
    CONNECTION_WORKING, /* a worker owns `call` */
    CONNECTION_WRITING,
    CONNECTION_WAITING, /* a subscriber, between snapshots */
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connections *all;
    enum connection_state state;
    bool input_ended;
    struct bufferevent *stream; /* NULL if it was closed while a worker had it */
    struct event *timer;        /* the deadline of a request, or the next snapshot */

    struct wire_scanner scanner;
    struct quota_rate rate;
    struct work job;
    struct call call;
    uint64_t since_ns;     /* when it began to read, or to write */
    size_t sent_bytes;     /* of the snapshot */
    uint64_t due_ns;       /* of the next snapshot */
    uint64_t seen_endings; /* `endings` when the latest snapshot was asked for */
};

struct connections {
    TAILQ_HEAD(, connection) list;
    struct event_base *base;
    struct workers *workers;
    struct service service;
    uint64_t timeout_ns;
    size_t queue_bytes;
    uint64_t endings; /* counts the times that a recording may have ended */
    bool provisional; /* end with the last client, unless one of them attaches something */
    /* Set, and the loop broken, to end the server. It is a copy of the socket of the client that
     * caused that, which is to be closed last of all. */
    int last_client;
    bool shutdown_requested;
};

/* Takes `fd`, which must not block. */
void connections_add(struct connections *all, int fd, const struct credentials *who);

/* Gives subscribers whose recording has ended their last snapshot without delay. */
void connections_notice_endings(struct connections *all);

/* The workers must have been destroyed. */
void connections_close(struct connections *all);
