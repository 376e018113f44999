/* A sample, as an engine hands it over. It may point into memory that the target can change. */
#pragma once

#include "common/abi/record.h"
#include "common/unwind/walker.h"
#include "daemon/recording/books.h"

struct raw_sample {
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    uint32_t periods;
    const uint64_t *addresses; /* leaf first */
    uint32_t address_count;
    enum walk_end end;
    /* If `stack` is not NULL, the walk goes on from `copy`, in these bytes, whatever `end` is. */
    const void *stack;
    struct stack_copy copy;
    /* Frames of the profile that go below the leaf, outermost first: the kernel's. With these, a
     * sample may have no addresses at all, and WALK_ROOT as its end. */
    const uint32_t *inner_frames;
    uint32_t inner_count;
};

/* Run-time addresses, leaf first. */
struct stack {
    uint64_t addresses[STACK_MAX_FRAMES];
    uint32_t count;
    enum loss cut; /* LOSS_NONE if it is whole */
    const uint32_t *inner_frames;
    uint32_t inner_count;
};
