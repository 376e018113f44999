/* Unwind rows: what the walker needs of a module's call frame information, and no more.
 *
 * A table is one relocatable block: this header, `page_count + 1` index entries, padding to 8
 * bytes, then the rows in address order. Index entry P is the number of rows that start before
 * page P. A row holds until the next one starts, also across pages; row 0 is a ROW_NONE that
 * precedes every page, so every address has a row. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROW_PAGE_BITS 8

/* The CFA is the caller's sp. common/unwind/step_ARCH.h says where the return address is. */
enum row_kind {
    ROW_NONE,          /* no unwind data */
    ROW_SP,            /* CFA = sp + cfa_offset */
    ROW_FP,            /* CFA = fp + cfa_offset */
    ROW_FP_INDIRECT,   /* realigned stack: CFA = *(fp + cfa_offset), the caller's fp = *fp */
    ROW_PLT,           /* CFA = sp + 8, plus 8 where (pc & 15) >= cfa_offset */
    ROW_SIGNAL,        /* a signal trampoline: sp points at the interrupted ucontext */
    ROW_ROOT,          /* the outermost frame */
    ROW_FRAME_POINTER, /* no unwind data, but code that keeps a frame pointer chain */
    ROW_GO_TO_C,       /* a ROW_SP on the stack of the goroutine that is kept at sp + fp_offset */
    ROW_C_TO_GO,       /* a ROW_FRAME_POINTER whose fp may be on any stack */
    ROW_COMPLEX,       /* needs other registers or an expression: left to libunwind */
    ROW_LINK_ONLY,     /* a ROW_SP whose function has saved the link register, but not fp */
};

struct unwind_row {
    uint8_t page_offset; /* where in its page the row starts */
    uint8_t kind;
    int16_t fp_offset; /* the caller's fp is at CFA + fp_offset; 0 if it is unchanged */
    int32_t cfa_offset;
};

struct unwind_table {
    uint64_t first_address; /* of page 0, as the ELF file counts addresses */
    uint32_t page_count;
    uint32_t row_count;
    uint32_t index[];
};

/* Executable memory. Regions are sorted by address and do not overlap. */
struct walk_region {
    uint64_t start, end;
    uint64_t bias;                    /* run-time address minus ELF address */
    const struct unwind_table *table; /* NULL for generated code: follow frame pointers */
};

static inline size_t unwind_table_rows_offset(uint32_t page_count)
{
    return sizeof(struct unwind_table) + ((size_t)page_count + 2) / 2 * 8;
}

static inline size_t unwind_table_bytes(const struct unwind_table *table)
{
    return unwind_table_rows_offset(table->page_count) +
           table->row_count * sizeof(struct unwind_row);
}

/* A row holds for at least so many bytes before an address, and from it on. */
struct row_span {
    unsigned before, after;
};

/* The row for an ELF address. */
static inline struct unwind_row unwind_table_find_span(const struct unwind_table *table,
                                                       uint64_t address, struct row_span *span)
{
    uint64_t offset = address - table->first_address, page = offset >> ROW_PAGE_BITS;
    *span = (struct row_span){0, 1};
    if (page >= table->page_count)
        return (struct unwind_row){.kind = ROW_NONE};
    const struct unwind_row *rows =
        (const void *)((const char *)table + unwind_table_rows_offset(table->page_count));
    uint32_t first = table->index[page], next = first, end = table->index[page + 1];
    while (next < end && rows[next].page_offset <= (uint8_t)offset)
        next++;
    span->before = (uint8_t)offset - (next == first ? 0 : rows[next - 1].page_offset);
    span->after = (next == end ? 1 << ROW_PAGE_BITS : rows[next].page_offset) - (uint8_t)offset;
    return rows[next - 1];
}

static inline struct unwind_row unwind_table_find(const struct unwind_table *table,
                                                  uint64_t address)
{
    struct row_span span;
    return unwind_table_find_span(table, address, &span);
}
