/* Unwinds one frame of a copied stack with libunwind, for rules that rows cannot express.
 * One stepper serves one thread. Never used in a signal handler. */
#pragma once

#include "common/symbols/module.h"
#include "common/unwind/walker.h"

struct complex_stepper;

int complex_stepper_create(struct complex_stepper **stepper);
void complex_stepper_destroy(struct complex_stepper *stepper);

/* Replaces `registers` with those of the caller, and updates `interrupted` (see walk_frame).
 * The module's rows must be loaded. Returns 1, 0 for the outermost frame, or a negative errno. */
int complex_step(struct complex_stepper *stepper, struct module *module, uint64_t bias,
                 struct walk_memory *stack, struct registers *registers, bool *interrupted);
