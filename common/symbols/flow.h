/* Derives rows for code that has no unwind data, by following its control flow.
 *
 * A function gets rows only if all its paths agree on the shape of its frame, and every return
 * finds the frame taken down. Code that no known path reaches is tried as the cases of a switch,
 * or as a function, and kept only when a return or a join proves the guess. */
#pragma once

#include "common/base/map.h"
#include "common/symbols/cfi.h"
#include "common/symbols/instruction.h"
#include "common/symbols/span.h"

/* Set the first five members, and zero the rest. */
struct flow {
    struct code_reader code;
    const struct cfi *cfi;
    const span_list *settled; /* sorted: code that has its rows already */
    span_list *rows, *functions;

    /* Assembly calls its own subroutines with any alignment, and saves fp on their behalf. */
    bool handwritten;
    bool fp_is_saved; /* by a caller of the function that is being traced */

    struct map outcomes;   /* by a function's address */
    struct map references; /* code addresses that some instruction computes */
    struct map dead_ends;  /* addresses after calls that have turned out never to return */
    uint8_t *traced;       /* a bit for each byte of code */
    size_t depth, steps;
};

/* Tells that a function starts at `address`, without tracing it yet. */
void flow_declare(struct flow *flow, uint64_t address);

/* Traces the function at `address`, and those that it calls, unless they have unwind data. */
void flow_trace(struct flow *flow, uint64_t address);

/* Traces whatever is left from `start` up to `end`. */
void flow_sweep(struct flow *flow, uint64_t start, uint64_t end);

void flow_deinit(struct flow *flow);
