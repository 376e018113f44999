/* Writes an unwind table, in address order. Whatever it is given, the table's index comes out
 * right: what is out of order or out of range is cut off. */
#pragma once

#include "common/abi/rows.h"

struct row_writer {
    struct unwind_table *table; /* NULL once memory has run out */
    struct unwind_row *rows;
    size_t row_capacity;
    uint32_t indexed_pages;
    uint64_t written, end; /* addresses: up to where there are rows, and may be */
};

/* For the addresses from `start` up to `end`, which are at most 4 GiB apart. */
void row_writer_init(struct row_writer *writer, uint64_t start, uint64_t end);

/* `row` holds from `start` up to `end`. What is skipped gets ROW_NONE. */
void row_writer_add(struct row_writer *writer, uint64_t start, uint64_t end, struct unwind_row row);

/* The table, to be freed; NULL if memory ran out. */
struct unwind_table *row_writer_finish(struct row_writer *writer);
