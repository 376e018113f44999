/* What must hold for any module, whatever its bytes. */
#pragma once

#include <errno.h>

#include "common/symbols/resolver.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

/* All that the walker takes on trust. */
static inline void check_table(const struct unwind_table *table)
{
    const struct unwind_row *rows =
        (const void *)((const char *)table + unwind_table_rows_offset(table->page_count));
    REQUIRE(table->index[0] == 1 && rows[0].kind == ROW_NONE);
    REQUIRE(table->index[table->page_count] == table->row_count);
    for (uint32_t page = 0; page < table->page_count; page++) {
        uint32_t first = table->index[page], end = table->index[page + 1];
        REQUIRE(first <= end && end <= table->row_count);
        for (uint32_t i = first; i < end; i++)
            REQUIRE(rows[i].kind <= ROW_COMPLEX &&
                    (i == first || rows[i - 1].page_offset < rows[i].page_offset));
    }
}

/* Addresses all over its code must each get an answer. */
static inline void check_names(struct module *module)
{
    enum {
        COUNT = 48
    };
    const struct elf_file *file = &module->file;
    struct resolver_job job = {module, .download = -ENOENT, .depth = RESOLVE_OWN_TABLES};
    uint64_t step = (file->code_end - file->code_start) / COUNT + 1;
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t address = file->code_start + i * step;
        struct query query = {address, unwind_data_function_start(&module->unwind, address)};
        REQUIRE(ARRAY_PUSH(&job.queries, query) == 0);
    }
    query_list_sort(&job.queries);
    struct blob answers = resolver_run(&job, &(struct naming_options){0});
    struct name_cache names = {0};
    REQUIRE(name_cache_merge(&names, blob_cursor(answers)) == 0);
    for (size_t i = 0, count; i < COUNT; i++)
        REQUIRE(name_cache_find(&names, file->code_start + i * step, &count));
    name_cache_deinit(&names);
    blob_free(&answers);
    query_list_deinit(&job.queries);
}
