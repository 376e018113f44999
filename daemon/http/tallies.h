/* What each service's closed windows add up to. Scrapers expect counters that only grow, while a
 * window's figures start from zero. Thread-safe. */
#pragma once

#include <pthread.h>

#include "common/history/name.h"
#include "common/profile/profile.h"

struct tally {
    char service[HISTORY_NAME_BYTES];
    uint64_t sample_count, whole_ns, truncated_ns, unsampled_ns;
    uint64_t until_unix_ns; /* the end of the last window */
    struct profile heap;    /* just the stacks that have allocated, with nothing live */
};

struct tallies {
    pthread_mutex_t lock;
    ARRAY(struct tally) list;
};

void tallies_init(struct tallies *tallies);
void tallies_deinit(struct tallies *tallies);

/* Leaves the heap's stacks, all in one nameless thread: threads come and go, and a scraper takes
 * the difference of each stack and set of labels. 0 or -ENOMEM. */
int tallies_keep_only_heap(struct profile *profile);

/* Heap totals start again from zero, as after a restart, when they outgrow their room. */
void tallies_add(struct tallies *tallies, const char *service, const struct profile *window,
                 bool with_heap);

/* A copy, which is zeroed for an unknown service. Only `with_heap` is there a profile to free, and
 * can it fail. */
int tallies_get(struct tallies *tallies, const char *service, bool with_heap, struct tally *copy);
