#include "common/symbols/gaps.h"

void gaps_fill(const struct cfi *cfi, const struct elf_dynamic *dynamic, span_list *rows,
               span_list *functions)
{
    (void)dynamic;
    uint64_t entry = cfi->file->header.e_entry;
    if (entry && !cfi_find(cfi, entry) && cfi->file->header.e_type == ET_EXEC) {
        span_add(rows, entry, entry + 22, (struct unwind_row){.kind = ROW_ROOT});
        span_add(functions, entry, entry + 22, (struct unwind_row){0});
    }
}
