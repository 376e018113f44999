/* What is known about a function's frame before one of its instructions. Distances are in bytes
 * below the place that is FRAME_SHAPE_BIAS above sp at its entry, and 0 means unknown. */
#pragma once

#include "common/abi/rows.h"
#include "common/symbols/instruction.h"

struct frame_shape {
    int32_t sp, fp;
    int32_t saved_fp;   /* where the caller's fp is; 0 while it is still in its register */
    int32_t saved_link; /* likewise for a return address that came in a register */
    bool root;
};

#define FRAME_SHAPE_BIAS 8
#define FRAME_SHAPE_AT_ENTRY ((struct frame_shape){.sp = FRAME_SHAPE_BIAS})

/* Each returns false where the way to the caller would be lost. */
bool frame_shape_apply(struct frame_shape *shape, const struct instruction *instruction);
/* The part of that which concerns sp. */
bool frame_shape_move_sp(struct frame_shape *shape, const struct instruction *instruction);
/* Keeps what also holds on another path to the same instruction. */
bool frame_shape_merge(struct frame_shape *shape, struct frame_shape other);

/* Whether the instruction begins a function, although this frame is still up. */
bool frame_shape_is_left_behind(struct frame_shape shape, const struct instruction *instruction);
/* Whether sp is as a call needs it. */
bool frame_shape_is_aligned(struct frame_shape shape);
struct unwind_row frame_shape_row(struct frame_shape shape);

static inline bool frame_shape_equals(struct frame_shape a, struct frame_shape b)
{
    return a.sp == b.sp && a.fp == b.fp && a.saved_fp == b.saved_fp &&
           a.saved_link == b.saved_link && a.root == b.root;
}

static inline bool frame_shape_is_entry(struct frame_shape shape)
{
    return frame_shape_equals(shape, FRAME_SHAPE_AT_ENTRY);
}
