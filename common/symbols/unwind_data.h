/* All that a file tells about unwinding: its rows, and where its functions start. */
#pragma once

#include "common/abi/rows.h"
#include "common/symbols/cfi.h"
#include "common/symbols/gaps.h"

struct unwind_data {
    struct unwind_table *table; /* NULL if memory ran out */
    struct cfi cfi;
    span_list functions; /* those without call frame information; sorted, and their rows unused */
};

/* The file must outlive the data, which is read-only from here on. */
void unwind_data_init(struct unwind_data *data, const struct elf_file *file,
                      const struct elf_dynamic *dynamic);
void unwind_data_deinit(struct unwind_data *data);

/* The start of the unwind entry that holds `address`, or 0. */
uint64_t unwind_data_function_start(const struct unwind_data *data, uint64_t address);

size_t unwind_data_bytes(const struct unwind_data *data);
