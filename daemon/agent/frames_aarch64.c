/* Finds the kernel's signal frames on a thread's stack. */
#include <sys/ucontext.h>

#include "common/unwind/step.h"
#include "daemon/agent/state.h"

enum {
    SEARCH_BYTES = 128 << 10
};

/* A frame ends in a record of the fp and the link register that it holds, as no copy of one does.
 * If one is left over from a handler that has returned, its bytes are unused, and may be changed as
 * well. */
void frames_keep_altstack(uint64_t sp, uint64_t stack_high, const stack_t *altstack)
{
    uint64_t end = stack_high - sp < SEARCH_BYTES ? stack_high : sp + SEARCH_BYTES;
    for (uint64_t address = (sp + 15) & -16; address + sizeof(ucontext_t) + RECORD_BYTES <= end;
         address += 16) {
        ucontext_t *context = (ucontext_t *)address;
        const mcontext_t *saved = &context->uc_mcontext;
        const uint64_t *record = (const void *)(context + 1);
        if (saved->sp - (uintptr_t)record - RECORD_BYTES < 16 && record[0] == saved->regs[29] &&
            record[1] == saved->regs[30] && !context->uc_flags && !context->uc_link &&
            !context->uc_stack.ss_sp && !context->uc_stack.ss_size)
            context->uc_stack = *altstack;
    }
}
