#include "common/symbols/frame_shape.h"

#include "common/unwind/step.h"

/* Follows a store or load of a register that the caller needs back. `place` is the slot's distance,
 * or 0 if that is not known. False if the caller's value is lost. */
static bool track(int32_t *saved, enum fp_effect effect, int32_t place)
{
    if (effect == FP_PUSHED && !*saved && place > FRAME_SHAPE_BIAS)
        *saved = place;
    if (effect == FP_KEPT || effect == FP_PUSHED)
        return true;
    bool was_saved = *saved;
    if (effect == FP_POPPED && place == *saved)
        *saved = 0;
    return was_saved;
}

static int32_t place_of(int32_t sp, int32_t slot)
{
    int32_t place;
    return sp && !__builtin_sub_overflow(sp, slot, &place) ? place : 0;
}

bool frame_shape_apply(struct frame_shape *shape, const struct instruction *instruction)
{
    if (shape->root)
        return true;
    if ((instruction->fp == FP_ZEROED && !shape->saved_fp) ||
        (instruction->link == FP_ZEROED && !shape->saved_link)) {
        *shape = (struct frame_shape){.root = true};
        return true;
    }
    int32_t sp = shape->sp;
    enum fp_effect link = instruction->control == CONTROL_CALL ? FP_LOST : instruction->link;
    if (!frame_shape_move_sp(shape, instruction) ||
        !track(&shape->saved_fp, instruction->fp, place_of(sp, instruction->fp_slot)) ||
        !track(&shape->saved_link, link, place_of(sp, instruction->link_slot)))
        return false;
    if (instruction->fp != FP_KEPT && instruction->fp != FP_PUSHED)
        shape->fp = instruction->fp == FP_FROM_SP ? place_of(sp, instruction->amount) : 0;
    return shape->sp || shape->fp;
}

/* No function pushes a second record. */
bool frame_shape_is_left_behind(struct frame_shape shape, const struct instruction *instruction)
{
    return shape.saved_link && instruction->sp == SP_MOVED && instruction->fp == FP_PUSHED &&
           instruction->link == FP_PUSHED;
}

bool frame_shape_is_aligned(struct frame_shape shape)
{
    (void)shape; /* the processor allows sp nothing else */
    return true;
}

struct unwind_row frame_shape_row(struct frame_shape shape)
{
    if (shape.root)
        return (struct unwind_row){.kind = ROW_ROOT};
    struct unwind_row row = step_row(!shape.sp, (shape.sp ?: shape.fp) - FRAME_SHAPE_BIAS,
                                     shape.saved_fp ? FRAME_SHAPE_BIAS - shape.saved_fp : 0,
                                     shape.saved_link ? FRAME_SHAPE_BIAS - shape.saved_link : 0);
    row.cfa_offset |= row.fp_offset ? ROW_MAY_END : 0;
    return row.kind == ROW_COMPLEX ? (struct unwind_row){.kind = ROW_NONE} : row;
}
