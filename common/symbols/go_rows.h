/* Unwind rows for Go code. */
#pragma once

#include "common/symbols/elf_file.h"
#include "common/symbols/span.h"

/* Appends rows from Go's function table. False if the file has none that can be read. */
bool go_rows_add(const struct elf_file *file, span_list *rows);

/* The row of an ordinary function where it has moved sp by so much. In go_row_ARCH.c. */
struct unwind_row go_row(const char *name, int32_t frame_bytes);
