/* The registers that a signal handler has interrupted. */
#pragma once

#include <ucontext.h>

#include "tests/workloads/workload.h"

#define RSEQ_SIGNATURE 0xd428bc00
#define RED_ZONE_WORD 1

/* Sets `started`, and has `value` only in the first register until `released` is set. */
#define HOLD_IN_REGISTER(value, started, released)                                                 \
    __asm__ volatile("ldr x0, =%c2; mov w1, #1; str w1, %0; 1: ldr w1, %1; cbz w1, 1b"             \
                     : "=Q"(started)                                                               \
                     : "Q"(released), "i"(value)                                                   \
                     : "x0", "x1")

static inline uintptr_t context_sp(const mcontext_t *machine)
{
    return machine->sp;
}

static inline uintptr_t context_first_register(const mcontext_t *machine)
{
    return machine->regs[0];
}

static inline void spoil_vector(mcontext_t *machine)
{
    ((struct fpsimd_context *)machine->__reserved)->vregs[13] ^= 1;
}

static inline void spoil_flags(mcontext_t *machine)
{
    machine->pstate &= ~0x10000000;
}

/* Commits, as if the sequence of the workload `rseq` had gone on where it was interrupted. */
static inline void undo_abort(mcontext_t *machine)
{
    if (((const uint32_t *)machine->pc)[-1] != RSEQ_SIGNATURE || machine->regs[3] == 0)
        return;
    sched_yield();
    machine->pc -= 20; /* to the addition */
}
