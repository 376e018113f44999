/* Writes the present thread's stack into a record, for the handler and for the heap's hooks. */
#pragma once

#include <sys/ucontext.h>

#include "common/abi/agent.h"
#include "common/abi/record.h"
#include "common/unwind/walker.h"

#pragma GCC visibility push(hidden)

struct capture_cache {
    _Atomic uint32_t *sequence; /* of the regions that the rows are about */
    struct row_cache *rows;
};

struct capture {
    const struct agent_control *control;
    struct capture_cache cache;
    struct walk_frame leaf;
    const ucontext_t *context;      /* its other registers; NULL at a call, where none matter */
    uint64_t stack_low, stack_high; /* certain to stay mapped; may be empty */
    bool trims;                     /* what does not fit is cut, and not left out */
    struct trail *trail;            /* the thread's, or NULL */
};

/* Sets the addresses, the end and any copy. Returns the record's size, or 0 if it does not fit.
 * `room` holds at least a record and a stack_copy. */
size_t capture_stack(const struct capture *capture, struct sample_record *record, size_t room);

#pragma GCC visibility pop
