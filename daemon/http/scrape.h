/* Answers a question for a profile from what is being recorded anyway. It starts and stops nothing,
 * so any number of requests may overlap. Both functions block, and are thread-safe. */
#pragma once

#include "daemon/http/question.h"
#include "daemon/http/tallies.h"
#include "daemon/profiler/profiler.h"
#include "daemon/service/consumer.h"

struct scrape {
    const struct consumer_host *host;
    struct tallies *tallies;
    struct question question;
    uint64_t since_unix_ns; /* when the request came or, for the heap as it is, the daemon began */

    /* Set by scrape_begin. */
    bool by_target; /* otherwise it is one service, or all */
    uint32_t target;
    char recording[PROFILER_UID_BYTES]; /* the target's running one */
    uint64_t unsampled_ns;              /* what that had by then */
};

/* Settles what is meant, so that a mistake is told before the wait. -EINVAL if that is unclear,
 * -ENOENT if there is no such thing, and -ENODATA if it is not being sampled in that way. */
int scrape_begin(struct scrape *scrape, struct error *error);

/* After the wait: writes the gzipped pprof message. */
int scrape_finish(const struct scrape *scrape, FILE *out, struct error *error);
