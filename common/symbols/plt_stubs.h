/* The code of a procedure linkage table. */
#pragma once

#include "common/symbols/elf_file.h"
#include "common/symbols/span.h"

#define PLT_MAX_BYTES (4 << 20)

void plt_stubs_add_rows(const struct elf_file *file, const Elf64_Shdr *section, span_list *rows);

/* The GOT slot that the stub at `address` jumps through, or 0. */
uint64_t plt_stubs_slot(const struct elf_file *file, const Elf64_Shdr *section, uint64_t address);
