/* Asks the kernel about memory that nobody vouches for. Coroutines, alternate stacks and false
 * unwind data lead there. */
#pragma once

#include "common/unwind/walker.h"

#pragma GCC visibility push(hidden)

bool is_readable(uint64_t address);
/* For a walk_memory. */
bool reach_by_asking(struct walk_memory *memory, uint64_t address);
/* Copies as much as can be read of the stack around `sp`. Returns how much that was. */
size_t readable_copy(void *to, uint64_t from, size_t bytes, uint64_t sp);

#pragma GCC visibility pop
