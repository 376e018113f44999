#include "common/symbols/frame_shape.h"

static bool apply_to_sp(struct frame_shape *shape, const struct instruction *instruction)
{
    int32_t from = instruction->sp == SP_FROM_FP ? shape->fp : shape->sp;
    if (instruction->sp == SP_LOST || !from) {
        shape->sp = 0;
        return true;
    }
    return !__builtin_sub_overflow(from, instruction->amount, &shape->sp) && shape->sp >= 8;
}

bool frame_shape_apply(struct frame_shape *shape, const struct instruction *instruction)
{
    if (shape->root)
        return true;
    if (instruction->sp != SP_KEPT && !apply_to_sp(shape, instruction))
        return false;
    switch (instruction->fp) {
    case FP_KEPT:
        break;
    case FP_PUSHED:
        if (!shape->saved_fp && shape->sp <= INT16_MAX)
            shape->saved_fp = (int16_t)shape->sp;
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

bool frame_shape_merge(struct frame_shape *shape, struct frame_shape other)
{
    if (shape->root != other.root || shape->saved_fp != other.saved_fp)
        return false;
    if (shape->sp != other.sp)
        shape->sp = 0;
    if (shape->fp != other.fp)
        shape->fp = 0;
    return shape->root || shape->sp || shape->fp;
}

struct unwind_row frame_shape_row(struct frame_shape shape)
{
    if (shape.root)
        return (struct unwind_row){.kind = ROW_ROOT};
    return (struct unwind_row){.kind = shape.sp ? ROW_SP : ROW_FP,
                               .fp_offset = (int16_t)-shape.saved_fp,
                               .cfa_offset = shape.sp ?: shape.fp};
}
