/* Finds the symbols of a batch of addresses, in one pass over each symbol table. No table is
 * kept or sorted: a profile holds few of a large program's functions. */
#pragma once

#include "common/symbols/elf_dynamic.h"
#include "common/symbols/query.h"

/* An address gets a symbol that spans it, or one without a size that starts its unwind entry: never
 * a mere neighbour. Of several aliases it gets the most public. 0 or -ENOMEM. */
int symbol_search(const struct elf_symbols *tables, size_t table_count, query_list *queries);
