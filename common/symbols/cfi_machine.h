/* Runs DWARF call frame instructions: one pass over a function gives the rules for each of its
 * stretches of code, in address order. Rules for other than the general registers are ignored. */
#pragma once

#include "common/abi/registers.h"
#include "common/symbols/cursor.h"

#define CFI_MAX_REMEMBERED 16

enum cfi_rule_kind {
    CFI_SAME,
    CFI_UNDEFINED,
    CFI_AT_OFFSET,     /* saved at CFA + offset */
    CFI_IS_OFFSET,     /* is CFA + offset */
    CFI_REGISTER,      /* is another register, plus offset in the case of the CFA */
    CFI_AT_EXPRESSION, /* saved where the expression points */
    CFI_IS_EXPRESSION,
};

struct cfi_rule {
    uint8_t kind;
    uint8_t base; /* the register of a CFI_REGISTER */
    uint16_t expression_bytes;
    int32_t offset;
    const uint8_t *expression; /* points into the instructions */
};

struct cfi_rules {
    struct cfi_rule cfa, registers[REGISTER_COUNT];
};

/* What a common information entry gives the functions that share it. */
struct cfi_common {
    uint64_t code_factor;
    int64_t data_factor;
    bool signal_frame;
    struct cfi_rules rules;
};

struct cfi_machine {
    struct cfi_rules rules;
    uint64_t from, to; /* where the rules hold, from the function's start; `to` may lie beyond it */
    const struct cfi_common *common;
    struct cursor program;
    size_t depth;
    struct cfi_rules remembered[CFI_MAX_REMEMBERED];
};

void cfi_machine_start(struct cfi_machine *machine, const struct cfi_common *common,
                       struct cursor program);

/* Moves to the next stretch, which may be empty; the last one has a `to` of UINT64_MAX. False
 * after that, and at an instruction that is damaged or unknown. */
bool cfi_machine_next(struct cfi_machine *machine);

static inline struct cursor cfi_rule_expression(const struct cfi_rule *rule)
{
    return cursor_over(rule->expression, rule->expression_bytes);
}
