/* Finishes a sample's stack from its copy: with the walker, and libunwind where rows do not do. */
#pragma once

#include "common/symbols/complex_step.h"
#include "daemon/recording/address_space.h"
#include "daemon/recording/sample.h"

/* Fills `stack` as far as it can. A cut of LOSS_ROWS_LATE may be cured by waiting for the rows,
 * which have been asked for, and one of LOSS_UNKNOWN_CODE by a newer address space. */
void finish_stack(struct complex_stepper *stepper, struct address_space *space,
                  const struct raw_sample *sample, struct stack *stack);

/* Appends to `stack` from `frame` outwards, and sets its cut. `frame` is left at the last one. */
void finish_from(struct complex_stepper *stepper, struct address_space *space,
                 struct walk_memory *memory, const struct registers *registers,
                 struct walk_frame *frame, struct stack *stack);
