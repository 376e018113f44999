#include "common/symbols/frame_shape.h"

bool frame_shape_move_sp(struct frame_shape *shape, const struct instruction *instruction)
{
    if (instruction->sp == SP_KEPT)
        return true;
    int32_t from = instruction->sp == SP_FROM_FP ? shape->fp : shape->sp;
    if (instruction->sp == SP_LOST || !from) {
        shape->sp = 0;
        return true;
    }
    return !__builtin_sub_overflow(from, instruction->amount, &shape->sp) &&
           shape->sp >= FRAME_SHAPE_BIAS;
}

bool frame_shape_merge(struct frame_shape *shape, struct frame_shape other)
{
    if (shape->root != other.root || shape->saved_fp != other.saved_fp ||
        shape->saved_link != other.saved_link)
        return false;
    if (shape->sp != other.sp)
        shape->sp = 0;
    if (shape->fp != other.fp)
        shape->fp = 0;
    return shape->root || shape->sp || shape->fp;
}
