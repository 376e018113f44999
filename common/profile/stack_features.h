/* The functions by which stacks can be told apart, as a short list for each timed event.
 *
 * A list has each function once, innermost first. It leaves out those that weigh too little, those
 * that stand for no code, those that only start a thread or a program, and those that only ever
 * appear with a named callee. */
#pragma once

#include "common/profile/track.h"

#define STACK_FEATURES_MAX 128 /* in a list */

struct stack_features {
    ARRAY(uint32_t) lists; /* each ends in PROFILE_NONE */
    size_t *starts;        /* for each node that a timed event has, where its list is */
    uint32_t *depths;      /* for each function, where it was last seen */
    uint64_t *weights;     /* and the weight of the stacks that have it */
};

/* 0 or -ENOMEM; deinitialize in either case. */
int stack_features_init(struct stack_features *features, const struct tracks *tracks,
                        uint64_t min_weight);
void stack_features_deinit(struct stack_features *features);

static inline const uint32_t *stack_features_of(const struct stack_features *features,
                                                const struct timeline_event *event)
{
    return &features->lists.items[features->starts[event->node]];
}
