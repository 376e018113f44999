/* Stretches of time in which the mix of stacks is not the usual one.
 *
 * Each thread is searched by itself, with its blocked time. Then all are searched together, which
 * finds what many threads do at once, and work amid idleness. episodes.h has the statistics. */
#pragma once

#include "common/profile/track.h"

#define BURST_MIN_NS 20000000 /* that its function must take */

struct burst {
    struct time_window window;
    uint64_t weight, blocked_weight; /* of its function there, and how much of that is waiting */
    uint32_t function;               /* the one that sets it apart best */
    uint32_t node;                   /* of the tracks' tree: its commonest stack */
    uint32_t thread, thread_count;   /* the one with most of it, and how many had a part */
    double share;                    /* that the function has of its threads' time in the window */
    double overall_share;            /* and of the whole profile */
    double score;                    /* the log of the likelihood ratio */
};

/* The heaviest first. */
struct bursts {
    ARRAY(struct burst) rows;
};

/* There are none unless the weights are time. 0 or -ENOMEM; deinitialize in either case. */
int bursts_init(struct bursts *bursts, const struct tracks *tracks);
void bursts_deinit(struct bursts *bursts);
