#include "common/symbols/frame_shape.h"

bool frame_shape_apply(struct frame_shape *shape, const struct instruction *instruction)
{
    if (shape->root)
        return true;
    if (!frame_shape_move_sp(shape, instruction))
        return false;
    switch (instruction->fp) {
    case FP_KEPT:
        break;
    case FP_PUSHED:
        if (!shape->saved_fp && shape->sp <= INT16_MAX)
            shape->saved_fp = shape->sp;
        break;
    default:
        if (!shape->saved_fp) {
            *shape = (struct frame_shape){.root = true};
            return instruction->fp == FP_ZEROED;
        }
        if (instruction->fp != FP_FROM_SP || !shape->sp ||
            __builtin_sub_overflow(shape->sp, instruction->amount, &shape->fp))
            shape->fp = 0;
        if (instruction->fp == FP_POPPED && shape->sp == shape->saved_fp - 8)
            shape->saved_fp = 0;
    }
    return shape->sp || shape->fp;
}

/* Here such a function gives itself away at its first call, by sp's alignment. */
bool frame_shape_is_left_behind(struct frame_shape shape, const struct instruction *instruction)
{
    (void)shape, (void)instruction;
    return false;
}

bool frame_shape_is_aligned(struct frame_shape shape)
{
    return shape.sp % 16 == 0;
}

struct unwind_row frame_shape_row(struct frame_shape shape)
{
    if (shape.root)
        return (struct unwind_row){.kind = ROW_ROOT};
    return (struct unwind_row){.kind = shape.sp ? ROW_SP : ROW_FP,
                               .fp_offset = (int16_t)-shape.saved_fp,
                               .cfa_offset = shape.sp ?: shape.fp};
}
