/* profd's own health, in Prometheus's text format. */
#pragma once

#include "daemon/http/tallies.h"
#include "daemon/push/push.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define METRICS_STATUSES 200, 400, 401, 404, 405, 409, 429, 500

/* What only the event loop's thread may read. */
struct loop_figures {
    uint64_t start_unix_ns;
    uint64_t replies[LENGTH(((int[]){METRICS_STATUSES}))];
    uint64_t pending;
    bool pushing;
    struct push_health push;
};

void metrics_count_reply(struct loop_figures *figures, int status);

/* Blocks, and is thread-safe. */
int metrics_write(FILE *out, const struct consumer_host *host, struct tallies *tallies,
                  const struct loop_figures *figures, struct error *error);
