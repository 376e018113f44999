/* The sides of a diff that come from the history. */
#pragma once

#include "cli/source.h"
#include "common/profile/diff.h"

struct diff_inputs {
    struct profile profiles[DIFF_SIDES];
    struct error names[DIFF_SIDES];
    uint64_t held_ns[DIFF_SIDES]; /* of a range; 0 for a file */
};

/* An operand is a file or, if there is none of that name, a range (FROM..TO) or a minute. With one
 * operand, the second side is the range of the options; with none, the first is the stretch of the
 * same length before that. The source's times are used up if they name a range. */
int diff_inputs_read(struct diff_inputs *inputs, struct source *source,
                     const struct operands *operands, struct error *error);
void diff_inputs_deinit(struct diff_inputs *inputs);
