/* A call pushes the return address, so that is the word below the CFA. */
#pragma once

#include "common/abi/other_stack.h"

/* Offsets in the kernel's struct ucontext. */
enum {
    UCONTEXT_FP = 120,
    UCONTEXT_SP = 160,
    UCONTEXT_PC = 168
};

static inline uint64_t step_code_address(uint64_t pointer)
{
    return pointer;
}

static inline int64_t step_return_offset(int64_t fp_offset)
{
    (void)fp_offset;
    return -8;
}

static inline bool step_is_past_root(const struct walk_frame *frame)
{
    (void)frame; /* only unwind data ends a stack */
    return false;
}

/* Beside the goroutine lies how far below the top of its stack sp was; without one, sp itself. Both
 * are there only during the call. */
static inline bool step_to_goroutine(struct walk_frame *frame, struct unwind_row row,
                                     struct walk_memory *memory)
{
    uint64_t goroutine, sp, top;
    struct walk_frame caller = {0};
    if (frame->interrupted || !step_read(memory, frame->sp + row.fp_offset, &goroutine) ||
        !step_read(memory, frame->sp + row.fp_offset - 8, &sp) ||
        (goroutine && !step_read(memory, goroutine + GOROUTINE_TOP_OFFSET, &top)))
        return false;
    caller.sp = (goroutine ? top - sp : sp) + row.cfa_offset;
    if (!step_read(memory, caller.sp - 8, &caller.pc))
        return false;
    *frame = caller;
    return true;
}

static inline bool step_to_c_stack(struct walk_frame *frame, struct walk_memory *memory)
{
    struct walk_frame caller = {.sp = frame->fp + 16};
    if (frame->fp % 8 || !step_read(memory, frame->fp, &caller.fp) ||
        !step_read(memory, frame->fp + 8, &caller.pc))
        return false;
    *frame = caller;
    return true;
}

static inline bool step_to_caller(struct walk_frame *frame, struct unwind_row row,
                                  struct walk_memory *memory)
{
    struct walk_frame caller = {.fp = frame->fp};
    if (__builtin_expect(row.kind == ROW_SP, 1)) {
        caller.sp = frame->sp + row.cfa_offset;
    } else if (row.kind == ROW_FP) {
        caller.sp = frame->fp + row.cfa_offset;
    } else if (row.kind == ROW_FRAME_POINTER) {
        if (frame->fp % 8 || frame->fp < frame->sp)
            return false;
        caller.sp = frame->fp + 16;
        row.fp_offset = -16;
    } else if (row.kind == ROW_PLT) {
        caller.sp = frame->sp + ((int32_t)(frame->pc & 15) >= row.cfa_offset ? 16 : 8);
    } else if (row.kind == ROW_FP_INDIRECT) {
        if (!step_read(memory, frame->fp + row.cfa_offset, &caller.sp) ||
            !step_read(memory, frame->fp, &caller.fp))
            return false;
    } else if (row.kind == ROW_GO_TO_C) {
        return step_to_goroutine(frame, row, memory);
    } else if (row.kind == ROW_C_TO_GO) {
        return step_to_c_stack(frame, memory);
    } else { /* ROW_SIGNAL: the interrupted code may be on any stack */
        caller.interrupted = true;
        if (!step_read(memory, frame->sp + UCONTEXT_FP, &caller.fp) ||
            !step_read(memory, frame->sp + UCONTEXT_SP, &caller.sp) ||
            !step_read(memory, frame->sp + UCONTEXT_PC, &caller.pc))
            return false;
        *frame = caller;
        return true;
    }
    if (caller.sp <= frame->sp || !step_read(memory, caller.sp - 8, &caller.pc))
        return false;
    if (row.fp_offset && !step_read(memory, caller.sp + row.fp_offset, &caller.fp))
        return false;
    *frame = caller;
    return true;
}
