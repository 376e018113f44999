/* A thread's user registers, as the kernel saves them on entry (its struct user_pt_regs). */
#pragma once

#include "common/abi/registers.h"

struct saved_registers {
    uint64_t x[31], sp, ip, state;
};

static inline struct registers saved_registers_for_walker(const struct saved_registers *saved)
{
    struct registers registers;
    __builtin_memcpy(&registers, saved, sizeof registers);
    return registers;
}
