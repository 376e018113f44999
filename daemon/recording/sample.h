/* A sample, as an engine hands it over. It may point into memory that the target can change. */
#pragma once

#include "common/abi/other_stack.h"
#include "common/abi/record.h"
#include "common/unwind/walker.h"
#include "daemon/recording/books.h"

struct intake;

/* What to do with a stack that is no sample of CPU time. The intake calls `deliver` exactly once:
 * at once, or with a copy of the request when the stack's unwind rows have come. `node` is
 * PROFILE_NONE only when memory is short. Whoever frees `context` before the recording closes
 * calls intake_retry(intake, true) first. */
struct stack_request {
    void (*deliver)(struct intake *intake, const struct stack_request *request, uint32_t node,
                    enum loss cut);
    void *context;
    union {
        struct profile_wait wait;
        struct profile_marker marker;
        struct profile_allocation allocation;
    };
    uint64_t key; /* like the row, it is the caller's own */
};

struct raw_sample {
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    uint32_t periods;
    const uint64_t *addresses; /* leaf first */
    uint32_t address_count;
    enum walk_end end;
    /* If `stack` is not NULL, the walk goes on from `copy`, in these bytes, whatever `end` is. */
    const void *stack;
    struct stack_copy copy;
    struct other_stack other; /* also in those bytes; may be zeroed */
    /* Frames of the profile that go below the leaf, outermost first: the kernel's. With these, a
     * sample may have no addresses at all, and WALK_ROOT as its end. */
    const uint32_t *inner_frames;
    uint32_t inner_count;
    uint32_t labels; /* a set of the profile's */
    const struct stack_request
        *request; /* if not NULL, the stack is charged nothing; `periods` is 0 */
};

/* Run-time addresses, leaf first. */
struct stack {
    uint64_t addresses[STACK_MAX_FRAMES];
    uint32_t count;
    enum loss cut; /* LOSS_NONE if it is whole */
    const uint32_t *inner_frames;
    uint32_t inner_count;
};
