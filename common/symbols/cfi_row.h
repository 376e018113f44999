/* Reduces a set of DWARF rules to the walker's row. */
#pragma once

#include "common/abi/rows.h"
#include "common/symbols/cfi_machine.h"

/* ROW_COMPLEX where no simpler row says the same. */
struct unwind_row cfi_row(const struct cfi_rules *rules, bool signal_frame);
