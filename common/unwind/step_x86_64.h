/* One step of the walker, from a frame to its caller, on x86-64. */
#pragma once

#include "common/unwind/walker.h"

/* Offsets in the kernel's struct ucontext. */
enum {
    UCONTEXT_FP = 120,
    UCONTEXT_SP = 160,
    UCONTEXT_PC = 168
};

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

/* Replaces `frame` with its caller. False if the row does not lead to one. */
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
