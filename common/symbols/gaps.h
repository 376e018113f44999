/* Rows for code that toolchains leave without call frame information, from its instructions. */
#pragma once

#include "common/symbols/cfi.h"
#include "common/symbols/elf_dynamic.h"
#include "common/symbols/span.h"

/* Just after the clone system call, parent and child run the same code on different stacks. That
 * code gets a ROW_COMPLEX: it is the root if this register is 0, and otherwise a ROW_SP. */
#define GAPS_CLONE_RESULT 0

/* Appends spans, in no order, and the functions that they belong to where these are known. Spans
 * that `rows` holds already are left alone. Call frame information that is known to be wrong is cut
 * off. */
void gaps_fill(struct cfi *cfi, const struct elf_dynamic *dynamic, span_list *rows,
               span_list *functions);
