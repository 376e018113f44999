/* One step of the walker, from a frame to its caller. The architecture's part has
 *
 *   step_to_caller      replaces a frame with its caller; false if the row does not lead to one
 *   step_is_past_root   whether that caller only marks the end of the stack
 *   step_code_address   the address that a return address stands for */
#pragma once

#include "common/unwind/walker.h"

static inline __attribute__((always_inline)) bool step_read(struct walk_memory *memory,
                                                            uint64_t address, uint64_t *word)
{
    bool inside = address >= memory->low && address < memory->high && memory->high - address >= 8;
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

#include ARCH_HEADER(common/unwind/step)
