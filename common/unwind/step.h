/* One step of the walker, from a frame to its caller. The architecture's part has
 *
 *   step_to_caller      replaces a frame with its caller; false if the row does not lead to one
 *   step_is_past_root   whether that caller only marks the end of the stack
 *   step_code_address   the address that a return address stands for
 *   step_return_offset  where a usual row with this `fp_offset` has that, from the CFA */
#pragma once

#include "common/unwind/walker.h"

static inline __attribute__((always_inline)) bool step_read(struct walk_memory *memory,
                                                            uint64_t address, uint64_t *word)
{
    uint64_t bytes = memory->high > memory->low ? memory->high - memory->low : 0;
    bool inside =
        address - memory->low < (bytes < 8 ? 0 : bytes - 7); /* in a loop, one comparison */
    if (__builtin_expect(!inside, 0)) {
        /* By way of a copy, so that the caller's can stay in registers. */
        struct walk_memory moved = *memory;
        if (!moved.reach || !moved.reach(&moved, address))
            return false;
        *memory = moved;
    }
    __builtin_memcpy(word, (const void *)(address + memory->shift), sizeof *word);
    return true;
}

/* The step reads the return address, at most a saved fp, and nothing else, just below the CFA. */
static inline bool step_is_usual(struct unwind_row row)
{
    return (row.kind == ROW_SP || row.kind == ROW_FP) && row.fp_offset <= 0;
}

#include ARCH_HEADER(common/unwind/step)
