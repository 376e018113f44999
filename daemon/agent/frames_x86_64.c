/* Finds the kernel's signal frames on a thread's stack. */
#include <sys/ucontext.h>

#include "daemon/agent/state.h"

enum {
    SEARCH_BYTES = 128 << 10,
    CONTEXT_BYTES = 304,
    FP_STATE_MAX_DISTANCE = 640
};

/* A frame points at its own floating-point state, just above it, as no copy of one does. If one is
 * left over from a handler that has returned, its bytes are unused, and may be changed as well. */
void frames_keep_altstack(uint64_t sp, uint64_t stack_high, const stack_t *altstack)
{
    uint64_t end = stack_high - sp < SEARCH_BYTES ? stack_high : sp + SEARCH_BYTES;
    for (uint64_t address = (sp + 15) & -16; address + CONTEXT_BYTES <= end; address += 16) {
        ucontext_t *context = (ucontext_t *)address;
        uint64_t fp_state = (uintptr_t)context->uc_mcontext.fpregs;
        if (fp_state - address - CONTEXT_BYTES < FP_STATE_MAX_DISTANCE && fp_state % 64 == 0 &&
            context->uc_flags - 1 < 7 && !context->uc_link && !context->uc_stack.ss_sp &&
            !context->uc_stack.ss_size)
            context->uc_stack = *altstack;
    }
}
