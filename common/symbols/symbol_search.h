/* Finds the symbols of a batch of addresses, in one pass over each symbol table. No table is
 * kept or sorted: a profile holds few of a large program's functions. */
#pragma once

#include "common/symbols/elf_dynamic.h"

struct symbol_query {
    uint64_t address;
    uint64_t start; /* of the address's unwind entry, or 0 */
    char *symbol;   /* the answer, which the caller frees; NULL if there is none */
};

/* Answers the queries, which are sorted by address, that have no symbol yet. An address gets a
 * symbol that spans it, or one without a size that starts its unwind entry: never a mere
 * neighbour. Of several aliases it gets the most public. 0 or -ENOMEM. */
int symbol_search(const struct elf_symbols *tables, size_t table_count,
                  struct symbol_query *queries, size_t count);
