#include "common/symbols/cfi_row.h"

#include <dwarf.h>

#include "common/unwind/step.h"

/* Whether the expression is `base + offset`, and with `load` the word there. */
static bool is_based(const struct cfi_rule *rule, uint8_t base, bool load, int64_t *offset)
{
    struct cursor cursor = cfi_rule_expression(rule);
    if (cursor_u8(&cursor) != DW_OP_breg0 + base)
        return false;
    *offset = cursor_sleb(&cursor);
    return (!load || cursor_u8(&cursor) == DW_OP_deref) && !cursor.failed && !cursor.left;
}

static bool is_saved_at(const struct cfi_rule *rule, uint8_t base, int64_t wanted)
{
    int64_t offset;
    return rule->kind == CFI_AT_EXPRESSION && is_based(rule, base, false, &offset) &&
           offset == wanted;
}

/* The linkers' expression for a lazy PLT: sp + 8 + (((pc & 15) >= N) << 3). N, or -1. */
static int plt_threshold(const struct cfi_rule *cfa)
{
    static const uint8_t head[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    if (cfa->expression_bytes != sizeof head + 1 + sizeof tail ||
        memcmp(cfa->expression, head, sizeof head) != 0 ||
        memcmp(cfa->expression + sizeof head + 1, tail, sizeof tail) != 0)
        return -1;
    int threshold = cfa->expression[sizeof head] - DW_OP_lit0;
    return threshold <= 31 ? threshold : -1;
}

static bool is_kernel_signal_frame(const struct cfi_rules *rules)
{
    int64_t offset;
    return rules->cfa.kind == CFI_IS_EXPRESSION &&
           is_based(&rules->cfa, REGISTER_SP, true, &offset) && offset == UCONTEXT_SP &&
           is_saved_at(&rules->registers[REGISTER_PC], REGISTER_SP, UCONTEXT_PC) &&
           is_saved_at(&rules->registers[REGISTER_FP], REGISTER_SP, UCONTEXT_FP);
}

struct unwind_row cfi_row(const struct cfi_rules *rules, bool signal_frame)
{
    const struct unwind_row complex = {.kind = ROW_COMPLEX};
    const struct cfi_rule *cfa = &rules->cfa, *pc = &rules->registers[REGISTER_PC];
    const struct cfi_rule *fp = &rules->registers[REGISTER_FP];
    if (pc->kind == CFI_UNDEFINED)
        return (struct unwind_row){.kind = ROW_ROOT};
    if (signal_frame)
        return is_kernel_signal_frame(rules) ? (struct unwind_row){.kind = ROW_SIGNAL} : complex;
    if (pc->kind == CFI_SAME || cfa->kind == CFI_SAME)
        return (struct unwind_row){.kind = ROW_NONE};
    if (pc->kind != CFI_AT_OFFSET || pc->offset != -8 ||
        rules->registers[REGISTER_SP].kind != CFI_SAME)
        return complex;

    int64_t offset;
    if (cfa->kind == CFI_IS_EXPRESSION && is_based(cfa, REGISTER_FP, true, &offset) &&
        offset == (int32_t)offset && is_saved_at(fp, REGISTER_FP, 0))
        return (struct unwind_row){.kind = ROW_FP_INDIRECT, .cfa_offset = (int32_t)offset};

    struct unwind_row row = {.cfa_offset = cfa->offset};
    if (fp->kind == CFI_AT_OFFSET && fp->offset && fp->offset == (int16_t)fp->offset)
        row.fp_offset = (int16_t)fp->offset;
    else if (fp->kind != CFI_SAME && fp->kind != CFI_UNDEFINED)
        return complex;
    if (cfa->kind == CFI_IS_EXPRESSION) {
        row.kind = ROW_PLT;
        row.cfa_offset = plt_threshold(cfa);
        return row.cfa_offset < 0 ? complex : row;
    }
    row.kind = cfa->base == REGISTER_SP ? ROW_SP : ROW_FP;
    return cfa->base == REGISTER_SP || cfa->base == REGISTER_FP ? row : complex;
}
