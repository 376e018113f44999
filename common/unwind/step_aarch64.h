/* A call leaves the return address in the link register, and a function that makes calls saves it,
 * mostly in a frame record: the caller's fp, and then the return address.
 *
 * So in a ROW_SP, ROW_FP or ROW_LINK_ONLY, `fp_offset` says where that was saved:
 *
 *   0           nowhere: the link register still has it
 *   negative    at CFA + fp_offset
 *   positive    at sp (fp in a ROW_FP) + fp_offset - ROW_BASE_BIAS. gcc and Go put the record at
 * the low end of a frame, however large. */
#pragma once

enum {
    ROW_BASE_BIAS = 16,
    ROW_MAY_END = 1, /* added to `cfa_offset`: a saved return address of 0 ends the stack */
    RECORD_BYTES = 16,
    /* In the kernel's struct rt_sigframe. */
    SIGNAL_FRAME_FP = 544,
    SIGNAL_FRAME_LINK = 552,
    SIGNAL_FRAME_SP = 560,
    SIGNAL_FRAME_PC = 568,
};

/* Takes off a pointer authentication code, whose width depends on the kernel's configuration. To a
 * processor without them, the instruction (xpaclri) is a no-op. */
static inline uint64_t step_code_address(uint64_t pointer)
{
    register uint64_t link __asm__("x30") = pointer;
    __asm__("hint #7" : "+r"(link));
    return link;
}

static inline int64_t step_return_offset(int64_t fp_offset)
{
    return fp_offset + 8;
}

/* musl's entry point clears the link register and jumps, so its stacks end in a return address of
 * 0. Elsewhere a 0 in memory is more likely junk, and is no caller. */
static inline bool step_is_past_root(const struct walk_frame *frame)
{
    return !frame->pc && !frame->interrupted;
}

static inline bool step_over_signal(struct walk_frame *frame, struct walk_memory *memory)
{
    struct walk_frame caller = {.interrupted = true, .has_link = true};
    if (!step_read(memory, frame->sp + SIGNAL_FRAME_FP, &caller.fp) ||
        !step_read(memory, frame->sp + SIGNAL_FRAME_LINK, &caller.link) ||
        !step_read(memory, frame->sp + SIGNAL_FRAME_SP, &caller.sp) ||
        !step_read(memory, frame->sp + SIGNAL_FRAME_PC, &caller.pc))
        return false;
    *frame = caller;
    return true;
}

/* A record says nothing of where its frame ends. */
static inline bool step_by_record(struct walk_frame *frame, struct walk_memory *memory)
{
    struct walk_frame caller = {.sp = frame->fp + RECORD_BYTES, .loose_sp = true};
    if (frame->fp % 8 || caller.sp <= frame->sp || !step_read(memory, frame->fp, &caller.fp) ||
        !step_read(memory, frame->fp + 8, &caller.pc) || !caller.pc)
        return false;
    caller.pc = step_code_address(caller.pc);
    *frame = caller;
    return true;
}

static inline bool step_to_caller(struct walk_frame *frame, struct unwind_row row,
                                  struct walk_memory *memory)
{
    if (__builtin_expect(row.kind == ROW_SIGNAL, 0))
        return step_over_signal(frame, memory);
    if (__builtin_expect(row.kind == ROW_FRAME_POINTER, 0))
        return step_by_record(frame, memory);
    bool may_end = row.cfa_offset & ROW_MAY_END || !row.fp_offset;
    row.cfa_offset &= ~ROW_MAY_END;
    uint64_t base = row.kind == ROW_FP ? frame->fp : frame->sp;
    int64_t to_saved =
        row.fp_offset < 0 ? (int64_t)row.cfa_offset + row.fp_offset : row.fp_offset - ROW_BASE_BIAS;
    /* Where sp is not known, a function that has a record is taken to point fp at it. */
    if (__builtin_expect(frame->loose_sp, 0) && row.kind == ROW_SP && frame->fp > base + to_saved)
        base = frame->fp - to_saved;
    struct walk_frame caller = {frame->link, base + row.cfa_offset, frame->fp};
    bool has_record = row.kind != ROW_LINK_ONLY;
    bool found = !row.fp_offset
                     ? frame->has_link && caller.sp >= frame->sp
                     : caller.sp > frame->sp &&
                           step_read(memory, base + to_saved + (has_record ? 8 : 0), &caller.pc) &&
                           (!has_record || step_read(memory, base + to_saved, &caller.fp));
    if (!found || (!caller.pc && !may_end))
        return false;
    caller.pc = step_code_address(caller.pc);
    *frame = caller;
    return true;
}

/* The row of a frame whose CFA is `cfa_offset` above sp or fp, and that has saved the caller's fp
 * and its return address at these offsets from the CFA, or with 0 has not. */
static inline struct unwind_row step_row(bool from_fp, int32_t cfa_offset, int32_t fp_at,
                                         int32_t link_at)
{
    struct unwind_row row = {.kind = from_fp ? ROW_FP : ROW_SP, .cfa_offset = cfa_offset};
    if (!fp_at && !link_at)
        return row;
    int64_t saved = fp_at ? fp_at : link_at, biased = saved + cfa_offset + ROW_BASE_BIAS;
    bool near_cfa = saved < 0 && saved >= INT16_MIN, near_base = biased > 0 && biased <= INT16_MAX;
    if (!link_at || (fp_at ? link_at != saved + 8 : from_fp) || !(near_cfa || near_base))
        return (struct unwind_row){.kind = ROW_COMPLEX};
    row.kind = fp_at ? row.kind : ROW_LINK_ONLY;
    row.fp_offset = (int16_t)(near_cfa ? saved : biased);
    return row;
}
