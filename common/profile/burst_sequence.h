/* A profile's timed events as trials, with each function's hits among them. */
#pragma once

#include "common/profile/episodes.h"
#include "common/profile/stack_features.h"
#include "common/profile/track.h"

enum burst_order {
    BURST_BY_THREAD, /* a lane for each, of samples and blocked time */
    BURST_TOGETHER,  /* one lane, of samples and idle gaps */
    BURST_ORDERS,
};

struct burst_sequence {
    const struct timeline_event **events; /* of each trial */
    struct trial *trials;
    struct lane *lanes;
    uint32_t count;
    double busy, running; /* the sizes of all trials, and of those that are samples */
    uint32_t *hits;       /* trials, function by function */
    size_t *hit_starts;   /* for each function, and the end */
};

/* 0 or -ENOMEM; deinitialize in either case. */
int burst_sequence_init(struct burst_sequence *sequence, const struct tracks *tracks,
                        const struct stack_features *features, enum burst_order order);
void burst_sequence_deinit(struct burst_sequence *sequence);
