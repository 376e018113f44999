/* Carries out one request on the profiler. Blocks, so it runs on a worker thread. */
#pragma once

#include <msgpack.h>

#include "daemon/profiler/profiler.h"
#include "daemon/server/request.h"
#include "daemon/service/keeper.h"

struct service {
    struct profiler *profiler;
    const char *socket_path;
    struct keeper *keeper; /* NULL without a config */
};

struct call {
    struct credentials who;
    struct request request;
    bool only_if_ended;                 /* give no reply while the recording runs */
    char recording[PROFILER_UID_BYTES]; /* the one that a subscription has settled on */

    json_t *reply;            /* NULL for no reply, or if memory was short */
    msgpack_sbuffer snapshot; /* precedes the reply */
    bool running;             /* the recording goes on */
    int result;
};

/* Not for REQUEST_SHUTDOWN, which is the event loop's. A subscription's call is made again and
 * again. */
void service_call(const struct service *service, struct call *call);

/* Releases the reply and the snapshot. */
void call_clear_reply(struct call *call);
