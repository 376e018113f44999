/* Unwind rows for Go code. */
#pragma once

#include "common/symbols/go_table.h"
#include "common/symbols/span.h"

/* Appends rows from Go's function table. False if the file has none that can be read. */
bool go_rows_add(const struct elf_file *file, span_list *rows);

/* The row of an ordinary function where it has moved sp by so much. In go_row_ARCH.c. */
struct unwind_row go_row(const char *name, int32_t frame_bytes);
/* Appends the rows of a function that changes stacks between Go and C. False for any other, or if
 * its code is not understood. In go_row_ARCH.c. */
bool go_row_add_crossing(const struct go_table *table, const struct go_function *function,
                         span_list *rows);
