/* The registers that a signal handler has interrupted. */
#pragma once

#include <ucontext.h>

#include "tests/workloads/workload.h"

#define RSEQ_SIGNATURE 0x53053053
#define RED_ZONE_WORD 8 /* one below sp that no signal frame touches */

/* Sets `started`, and has `value` only in the first register until `released` is set. */
#define HOLD_IN_REGISTER(value, started, released)                                                 \
    __asm__ volatile("movabs %2, %%rax; movl $1, %0; 1: cmpl $0, %1; je 1b"                        \
                     : "=m"(started)                                                               \
                     : "m"(released), "i"(value)                                                   \
                     : "rax", "cc")

static inline uintptr_t context_sp(const mcontext_t *machine)
{
    return machine->gregs[REG_RSP];
}

static inline uintptr_t context_first_register(const mcontext_t *machine)
{
    return machine->gregs[REG_RAX];
}

static inline void spoil_vector(mcontext_t *machine)
{
    machine->fpregs->_xmm[13].element[0] ^= 1;
}

static inline void spoil_flags(mcontext_t *machine)
{
    machine->gregs[REG_EFL] &= ~0x400;
}

/* Commits, as if the sequence of the workload `rseq` had gone on where it was interrupted. */
static inline void undo_abort(mcontext_t *machine)
{
    greg_t *registers = machine->gregs;
    const unsigned char *pc = (const unsigned char *)registers[REG_RIP];
    if (memcmp(pc - 4, &(uint32_t){RSEQ_SIGNATURE}, 4) != 0 || registers[REG_RCX] == 0)
        return;
    sched_yield();
    registers[REG_RIP] = (greg_t)memmem(pc - 32, 32, "\x48\xff\xc0", 3); /* inc %rax */
}
