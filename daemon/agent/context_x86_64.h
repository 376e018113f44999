/* The interrupted registers, as a signal handler gets them. */
#pragma once

#include <sys/ucontext.h>

#include "common/unwind/walker.h"

static inline struct walk_frame context_frame(const ucontext_t *context)
{
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct walk_frame){saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], true};
}

static inline void context_registers(const ucontext_t *context, struct registers *registers)
{
    static const uint8_t order[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = context->uc_mcontext.gregs[order[i]];
}
