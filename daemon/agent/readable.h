/* Asks the kernel about memory that nobody vouches for. Coroutines, alternate stacks and false
 * unwind data lead there. */
#pragma once

#include "common/unwind/walker.h"

#pragma GCC visibility push(hidden)

#define FOREIGN_STACK_COPY_BYTES (64 << 10)

bool is_readable(uint64_t address);
/* For a walk_memory. */
bool reach_by_asking(struct walk_memory *memory, uint64_t address);
/* The end of what can be read from `sp` on, as far as a copy goes. */
uint64_t readable_end(uint64_t sp);

#pragma GCC visibility pop
