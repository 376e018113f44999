/* The function table that Go's runtime keeps for its own tracebacks, and that stripping leaves.
 * Reads the layouts of Go 1.18 and later. */
#pragma once

#include "common/symbols/elf_file.h"

#define GO_FLAG_TOP_FRAME 1
#define GO_FLAG_WRITES_SP 2

struct go_table {
    const struct elf_file *file;
    struct blob contents;
    bool has_start_lines; /* since Go 1.20 */
    uint8_t unit_bytes;   /* what lengths of code are counted in */
    uint64_t text, function_data, function_count;
    struct cursor names, units, files, values, functions;
};

struct go_function {
    uint64_t start, end;
    const char *name;
    uint8_t flags;
    uint32_t sp_table, file_table, line_table, inline_table; /* 0 if absent */
    uint32_t unit;
    uint64_t inline_tree; /* an address, or 0 */
};

/* Goes through a function's table of values: `value` holds from `from` up to `to`. */
struct go_values {
    struct cursor encoded;
    uint64_t from, to;
    int32_t value;
    uint8_t unit_bytes;
};

/* What stands at one address, or at a call that was inlined there. */
struct go_position {
    const char *name, *file; /* `file` may be NULL */
    uint32_t line;
    uint64_t caller; /* if it was inlined, an address that stands for the call; otherwise 0 */
};

bool go_table_is_expected(const struct elf_file *file);

/* False if the file has no table that can be read. Call go_table_deinit in both cases. */
bool go_table_init(struct go_table *table, const struct elf_file *file);
void go_table_deinit(struct go_table *table);

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);

struct go_values go_values_start(const struct go_table *table, const struct go_function *function,
                                 uint32_t offset);
bool go_values_next(struct go_values *values);

struct go_position go_table_position(const struct go_table *table,
                                     const struct go_function *function, uint64_t address);
