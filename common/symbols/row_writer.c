#include "common/symbols/row_writer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/symbols/span.h"

#define MAX_ROWS (1 << 25)
#define PAGE_BYTES (UINT64_C(1) << ROW_PAGE_BITS)

static bool resize(struct row_writer *writer, uint32_t page_count, size_t row_capacity)
{
    size_t rows_offset = unwind_table_rows_offset(page_count);
    void *block = realloc(writer->table, rows_offset + row_capacity * sizeof *writer->rows);
    if (!block)
        free(writer->table);
    writer->table = block;
    writer->rows = block ? (void *)((char *)block + rows_offset) : NULL;
    writer->row_capacity = row_capacity;
    return block;
}

void row_writer_init(struct row_writer *writer, uint64_t start, uint64_t end)
{
    *writer = (struct row_writer){.written = start, .end = end};
    uint64_t first = start & -PAGE_BYTES;
    uint32_t page_count = end > start ? (end - 1 - first) / PAGE_BYTES + 1 : 0;
    /* Compiled code has about five rows a page; what is not written to costs nothing. */
    if (!resize(writer, page_count, (size_t)page_count * 8 + 8))
        return;
    *writer->table = (struct unwind_table){first, page_count, 1};
    writer->table->index[page_count | 1] = 0; /* the padding, if any: the block is shared */
    writer->rows[0] = (struct unwind_row){.kind = ROW_NONE};
}

static void index_through(struct row_writer *writer, uint64_t page)
{
    while (writer->indexed_pages <= page)
        writer->table->index[writer->indexed_pages++] = writer->table->row_count;
}

static inline void append(struct row_writer *writer, uint64_t address, struct unwind_row row)
{
    const struct unwind_table *table = writer->table;
    if (!table || row_equals(row, writer->rows[table->row_count - 1]))
        return;
    uint64_t offset = address - table->first_address;
    if (table->row_count == writer->row_capacity &&
        !resize(writer, table->page_count, writer->row_capacity * 2))
        return;
    index_through(writer, offset / PAGE_BYTES);
    row.page_offset = (uint8_t)offset;
    writer->rows[writer->table->row_count++] = row;
}

void row_writer_add(struct row_writer *writer, uint64_t start, uint64_t end, struct unwind_row row)
{
    start = MAX(start, writer->written);
    end = MIN(end, writer->end);
    if (start >= end || (writer->table && writer->table->row_count >= MAX_ROWS))
        return;
    if (start > writer->written)
        append(writer, writer->written, (struct unwind_row){.kind = ROW_NONE});
    append(writer, start, row);
    writer->written = end;
}

struct unwind_table *row_writer_finish(struct row_writer *writer)
{
    if (writer->written < writer->end)
        append(writer, writer->written, (struct unwind_row){.kind = ROW_NONE});
    if (writer->table) {
        index_through(writer, writer->table->page_count);
        resize(writer, writer->table->page_count, writer->table->row_count);
    }
    return writer->table;
}
