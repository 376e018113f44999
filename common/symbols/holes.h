/* The code of a file that neither its unwind data nor any other knowledge covers. */
#pragma once

#include "common/symbols/cfi.h"
#include "common/symbols/instruction.h"
#include "common/symbols/span.h"

/* Appends them in order, but for those that are small enough to be padding. `settled` is sorted. */
void holes_find(const struct cfi *cfi, const span_list *settled, span_list *holes);
uint64_t holes_bytes(const span_list *holes);

/* Whether, going by a sample, they were compiled with frame pointers. */
bool holes_keep_frame_pointers(struct code_reader *code, const span_list *holes);

/* In such a hole: the nearest place at or before `address` where a function seems to start. */
uint64_t holes_function_start(const struct elf_file *file, const struct span *hole,
                              uint64_t address);
