#include "common/symbols/unwind_data.h"

#include <sys/param.h>

#include "common/symbols/cfi_row.h"
#include "common/symbols/go_rows.h"
#include "common/symbols/holes.h"
#include "common/symbols/row_writer.h"

static void write_function(struct row_writer *writer, const struct cfi *cfi,
                           const struct cfi_function *function)
{
    struct cfi_machine machine;
    struct blob storage = {0};
    uint64_t start = cfi_function_start(cfi, function);
    cfi_start(cfi, function, &machine, &storage);
    while (machine.to < function->bytes && cfi_machine_next(&machine))
        row_writer_add(writer, start + machine.from, start + MIN(machine.to, function->bytes),
                       cfi_row(&machine.rules, machine.common->signal_frame));
    blob_free(&storage);
}

/* Call frame information wins wherever it and a gap's row overlap. */
static struct unwind_table *write_table(const struct cfi *cfi, const span_list *gaps)
{
    const struct elf_file *file = cfi->file;
    struct row_writer writer;
    uint64_t end = file->code_start + cfi_code_bytes(file);
    row_writer_init(&writer, file->code_start, end);
    size_t next_gap = 0;
    for (size_t i = 0; i <= cfi->functions.count; i++) {
        bool last = i == cfi->functions.count;
        uint64_t limit = last ? end : cfi_function_start(cfi, &cfi->functions.items[i]);
        for (; next_gap < gaps->count; next_gap++) {
            const struct span *gap = &gaps->items[next_gap];
            row_writer_add(&writer, gap->start, MIN(gap->end, limit), gap->row);
            if (gap->end > limit)
                break;
        }
        if (!last)
            write_function(&writer, cfi, &cfi->functions.items[i]);
    }
    return row_writer_finish(&writer);
}

void unwind_data_init(struct unwind_data *data, const struct elf_file *file,
                      const struct elf_dynamic *dynamic)
{
    *data = (struct unwind_data){0};
    span_list gaps = {0};
    /* Go's own table says more than its .debug_frame: it knows where stacks end. */
    bool go = go_rows_add(file, &gaps);
    if (cfi_init(&data->cfi, file, !go) == 0) {
        gaps_fill(&data->cfi, dynamic, &gaps, &data->functions);
        span_sort(&gaps);
        span_sort(&data->functions);
        data->table = write_table(&data->cfi, &gaps);
    }
    ARRAY_FREE(&gaps);
    cfi_release(&data->cfi);
}

void unwind_data_deinit(struct unwind_data *data)
{
    free(data->table);
    cfi_deinit(&data->cfi);
    ARRAY_FREE(&data->functions);
}

uint64_t unwind_data_function_start(const struct unwind_data *data, uint64_t address)
{
    const struct cfi_function *function = cfi_find(&data->cfi, address);
    if (function)
        return cfi_function_start(&data->cfi, function);
    const struct span *span = span_find(&data->functions, address);
    if (span && span->row.kind == ROW_FRAME_POINTER)
        return holes_function_start(data->cfi.file, span, address);
    return span ? span->start : 0;
}

size_t unwind_data_bytes(const struct unwind_data *data)
{
    return (data->table ? unwind_table_bytes(data->table) : 0) + cfi_bytes(&data->cfi) +
           data->functions.capacity * sizeof *data->functions.items;
}
