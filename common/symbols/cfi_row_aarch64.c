#include "common/symbols/cfi_row.h"

#include "common/unwind/step.h"

/* Whether a register is unchanged, which gives 0, or saved at some other offset from the CFA. */
static bool saved_at(const struct cfi_rule *rule, int32_t *offset)
{
    *offset = rule->kind == CFI_AT_OFFSET ? rule->offset : 0;
    return *offset || rule->kind == CFI_SAME || rule->kind == CFI_UNDEFINED;
}

struct unwind_row cfi_row(const struct cfi_rules *rules, bool signal_frame)
{
    const struct cfi_rule *cfa = &rules->cfa, *link = &rules->registers[REGISTER_RETURN];
    if (link->kind == CFI_UNDEFINED)
        return (struct unwind_row){.kind = ROW_ROOT};
    if (cfa->kind == CFI_SAME)
        return (struct unwind_row){.kind = ROW_NONE};
    int32_t fp_at, link_at;
    if (signal_frame || cfa->kind != CFI_REGISTER ||
        (cfa->base != REGISTER_SP && cfa->base != REGISTER_FP) ||
        rules->registers[REGISTER_SP].kind != CFI_SAME ||
        !saved_at(&rules->registers[REGISTER_FP], &fp_at) || !saved_at(link, &link_at))
        return (struct unwind_row){.kind = ROW_COMPLEX};
    /* glibc's lazy binding leaves out the 16 bytes in which the PLT has saved the return address.
     */
    if (cfa->base == REGISTER_SP && !fp_at && link_at == 8 && cfa->offset >= -16 &&
        cfa->offset < INT16_MAX)
        return step_row(false, cfa->offset + 16, 0, cfa->offset == -16 ? 0 : -8);
    return step_row(cfa->base == REGISTER_FP, cfa->offset, fp_at, link_at);
}
