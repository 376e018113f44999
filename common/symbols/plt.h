/* Procedure linkage tables, as bfd, gold, lld and mold lay them out. */
#pragma once

#include "common/symbols/span.h"
#include "common/symbols/symbol_search.h"

/* Appends rows for every stub; some linkers write no unwind data for them. */
void plt_add_rows(const struct elf_file *file, span_list *rows);

/* Names the queries that lie in a stub `f@plt`. `tables` name the targets of indirect functions.
 * 0 or -ENOMEM. */
int plt_name(const struct elf_dynamic *dynamic, const struct elf_symbols *tables,
             size_t table_count, query_list *queries);
