/* The interrupted registers, as a signal handler gets them. */
#pragma once

#include <sys/ucontext.h>

#include "common/unwind/walker.h"

static inline struct walk_frame context_frame(const ucontext_t *context)
{
    const mcontext_t *saved = &context->uc_mcontext;
    return (struct walk_frame){.pc = saved->pc,
                               .sp = saved->sp,
                               .fp = saved->regs[REGISTER_FP],
                               .interrupted = true,
                               .has_link = true,
                               .link = saved->regs[REGISTER_RETURN]};
}

static inline void context_registers(const ucontext_t *context, struct registers *registers)
{
    for (int i = 0; i < REGISTER_SP; i++)
        registers->value[i] = context->uc_mcontext.regs[i];
    registers->value[REGISTER_SP] = context->uc_mcontext.sp;
    registers->value[REGISTER_PC] = context->uc_mcontext.pc;
}
