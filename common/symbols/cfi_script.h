/* One set of rules, written out as well-formed unwind data for libunwind: a search table of one
 * entry, a common entry, and a function of one byte. */
#pragma once

#include "common/symbols/cfi_machine.h"

#define CFI_SCRIPT_MAX_EXPRESSION_BYTES 100

struct cfi_script {
    /* Room for the headers, and for every rule at its longest. */
    uint8_t bytes[128 + (REGISTER_COUNT + 1) * (CFI_SCRIPT_MAX_EXPRESSION_BYTES + 8)];
    size_t count;
};

/* False if a rule is one that libunwind might not survive: an expression that branches, divides,
 * misuses its stack or names an unknown register. */
bool cfi_script_write(struct cfi_script *script, const struct cfi_rules *rules, uint64_t pc);
