/* A thread's user registers, as the kernel saves them on entry (its struct pt_regs). */
#pragma once

#include "common/abi/registers.h"

struct saved_registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    uint64_t system_call, ip, cs, flags, sp, ss;
};

static inline struct registers saved_registers_for_walker(const struct saved_registers *saved)
{
    return (struct registers){{saved->ax, saved->dx, saved->cx, saved->bx, saved->si, saved->di,
                               saved->bp, saved->sp, saved->r8, saved->r9, saved->r10, saved->r11,
                               saved->r12, saved->r13, saved->r14, saved->r15, saved->ip}};
}
