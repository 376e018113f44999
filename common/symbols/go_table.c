#include "common/symbols/go_table.h"

#include <sys/param.h>

#include "common/base/cleanup.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define HEADER_BYTES 72
#define INLINE_INDEX_TABLE 2 /* the runtime's PCDATA_InlTreeIndex */
#define INLINE_TREE_DATA 3   /* and FUNCDATA_InlTree */

/* Words of runtime.moduledata. Go 1.20 put two more before `gofunc`. */
enum {
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA = 38,
    MODULE_WORDS = 41
};

bool go_table_is_expected(const struct elf_file *file)
{
    return elf_file_section(file, ".go.buildinfo") || elf_file_section(file, ".note.go.buildid") ||
           elf_file_section(file, ".gopclntab");
}

static bool read_header(struct go_table *table, struct cursor whole)
{
    struct cursor header = whole;
    uint32_t magic = cursor_u32(&header);
    uint32_t sizes = cursor_u32(&header); /* two zeros, of an instruction unit, of a pointer */
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
        (sizes != 0x08010000 && sizes != 0x08040000))
        return false;
    table->unit_bytes = sizes >> 16 & 0xff;
    table->has_start_lines = magic == MAGIC_1_20;
    table->function_count = cursor_u64(&header);
    cursor_u64(&header);
    table->text = cursor_u64(&header);
    struct cursor *parts[] = {&table->names, &table->units, &table->files, &table->values,
                              &table->functions};
    for (size_t i = 0; i < LENGTH(parts); i++)
        *parts[i] = cursor_at(whole, cursor_u64(&header));
    return !header.failed && table->function_count < table->functions.left / 8;
}

/* The runtime's module record points at the table's header, and then at its names. */
static void read_module(struct go_table *table, uint64_t header_address, uint64_t names_address)
{
    const struct elf_file *file = table->file;
    const Elf64_Shdr *section =
        elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata");
    if (!section)
        return;
    struct elf_records records = {file, elf_section_extent(section), 8};
    uint64_t offset = section->sh_offset, words[MODULE_WORDS];
    for (const uint64_t *word; (word = elf_records_next(&records)); offset += 8) {
        if (*word != header_address)
            continue;
        if (elf_file_read(file, offset, words, sizeof words) &&
            words[MODULE_NAMES] == names_address) {
            table->text = words[MODULE_TEXT];
            table->function_data = words[MODULE_FUNCTION_DATA + 2 * table->has_start_lines];
            return;
        }
    }
}

bool go_table_init(struct go_table *table, const struct elf_file *file)
{
    *table = (struct go_table){file};
    if (!go_table_is_expected(file))
        return false;
    /* An external linker merges the table of a position-independent program into other data. */
    const Elf64_Shdr *section = elf_file_section(file, ".gopclntab")
                                    ?: elf_file_section(file, ".data.rel.ro.gopclntab")
                                    ?: elf_file_section(file, ".data.rel.ro");
    table->contents = elf_file_load_section(file, section);
    for (size_t offset = 0; section && offset + HEADER_BYTES <= table->contents.bytes;
         offset += 8) {
        if (read_header(table, cursor_at(blob_cursor(table->contents), offset))) {
            uint64_t names = table->contents.bytes - table->names.left;
            read_module(table, section->sh_addr + offset, section->sh_addr + names);
            return table->text;
        }
    }
    return false;
}

void go_table_deinit(struct go_table *table)
{
    blob_free(&table->contents);
}

static uint32_t u32_at(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor_u32(&cursor);
}

static const char *string_at(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor_string(&cursor);
}

static uint64_t function_start(const struct go_table *table, uint64_t index)
{
    return table->text + u32_at(table->functions, index * 8);
}

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *function)
{
    struct cursor record = cursor_at(table->functions, u32_at(table->functions, index * 8 + 4));
    *function =
        (struct go_function){function_start(table, index), function_start(table, index + 1)};
    cursor_u32(&record); /* its start again */
    function->name = string_at(table->names, cursor_u32(&record));
    cursor_u64(&record); /* arguments, and deferred calls */
    function->sp_table = cursor_u32(&record);
    function->file_table = cursor_u32(&record);
    function->line_table = cursor_u32(&record);
    uint64_t table_count = cursor_u32(&record);
    function->unit = cursor_u32(&record);
    cursor_take(&record, 4 * table->has_start_lines + 1);
    function->flags = cursor_u8(&record);
    cursor_u8(&record);
    uint8_t data_count = cursor_u8(&record);
    if (table_count > INLINE_INDEX_TABLE && data_count > INLINE_TREE_DATA && table->function_data) {
        uint32_t tree = u32_at(record, (table_count + INLINE_TREE_DATA) * 4);
        function->inline_table = u32_at(record, INLINE_INDEX_TABLE * 4);
        function->inline_tree = tree == UINT32_MAX ? 0 : table->function_data + tree;
    }
    return !record.failed && function->name && function->start < function->end;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
    uint64_t first = 0;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        first += function_start(table, first + count / 2) <= address ? count / 2 : 0;
    return go_table_function(table, first, function) && address >= function->start &&
           address < function->end;
}

struct go_values go_values_start(const struct go_table *table, const struct go_function *function,
                                 uint32_t offset)
{
    return (struct go_values){cursor_at(table->values, offset ?: UINT64_MAX), 0, function->start,
                              -1, table->unit_bytes};
}

bool go_values_next(struct go_values *values)
{
    uint32_t zigzag = cursor_uleb(&values->encoded);
    if (!zigzag && values->from)
        return false;
    values->value = (int32_t)(values->value + (-(zigzag & 1) ^ zigzag >> 1));
    values->from = values->to;
    values->to += (uint64_t)(uint32_t)cursor_uleb(&values->encoded) * values->unit_bytes;
    return !values->encoded.failed && values->to > values->from;
}

/* -1 if there is none. */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint32_t offset, uint64_t address)
{
    for (struct go_values values = go_values_start(table, function, offset);
         go_values_next(&values);)
        if (address < values.to)
            return values.value;
    return -1;
}

struct go_position go_table_position(const struct go_table *table,
                                     const struct go_function *function, uint64_t address)
{
    struct go_position position = {function->name};
    int32_t file = value_at(table, function, function->file_table, address);
    int32_t line = value_at(table, function, function->line_table, address);
    if (file >= 0 && line > 0) {
        position.file =
            string_at(table->files, u32_at(table->units, ((uint64_t)function->unit + file) * 4));
        position.line = line;
    }
    int32_t index = value_at(table, function, function->inline_table, address);
    /* In both layouts of runtime.inlinedCall, the name comes just before the call's place. */
    uint64_t record_bytes = table->has_start_lines ? 16 : 20,
             name = table->has_start_lines ? 4 : 12;
    uint32_t call[2];
    if (index >= 0 && function->inline_tree &&
        elf_file_read_at(table->file, function->inline_tree + index * record_bytes + name, call,
                         sizeof call) == sizeof call) {
        position.name = string_at(table->names, call[0]) ?: "";
        position.caller = function->start + call[1];
    }
    return position;
}
