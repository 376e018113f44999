#include "common/symbols/plt.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/map.h"
#include "common/symbols/instruction.h"

#define MAX_PLT_BYTES (4 << 20)
#define STUB_BYTES 16

static const char *const SECTIONS[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

/* A stub is entered by a call and left by a jump. The resolver's stub is the exception: it pushes
 * a word of the GOT on top of the index that was pushed before. */
static void add_section_rows(const struct elf_file *file, const Elf64_Shdr *section,
                             span_list *rows)
{
    struct code_reader code = {file};
    struct instruction step;
    struct span run = {section->sh_addr, section->sh_addr, {.kind = ROW_SP, .cfa_offset = 8}};
    int32_t depth = 8;
    while (run.end - section->sh_addr < MIN(section->sh_size, MAX_PLT_BYTES) &&
           instruction_decode(&code, run.end, &step) && step.control != CONTROL_CALL) {
        if (step.pushes_memory)
            depth = 16;
        if (depth != run.row.cfa_offset) {
            span_add(rows, run.start, run.end, run.row);
            run.start = run.end;
            run.row.cfa_offset = depth;
        }
        run.end += step.bytes;
        if (step.control == CONTROL_JUMP)
            depth = 8;
        else if (step.sp == SP_MOVED && step.amount == -8)
            depth += 8;
    }
    span_add(rows, run.start, run.end, run.row);
}

void plt_add_rows(const struct elf_file *file, span_list *rows)
{
    for (size_t i = 0; i < LENGTH(SECTIONS); i++) {
        const Elf64_Shdr *section = elf_file_section(file, SECTIONS[i]);
        if (section)
            add_section_rows(file, section, rows);
    }
}

/* The GOT slot that the code jumps through, or 0. */
static uint64_t jump_slot(const struct elf_file *file, uint64_t address, size_t bytes)
{
    uint8_t stub[STUB_BYTES];
    struct cursor cursor = cursor_over(stub, elf_file_read_at(file, address, stub, bytes));
    if (cursor.left >= 4 && memcmp(cursor.next, "\xf3\x0f\x1e\xfa", 4) == 0) /* endbr64 */
        cursor_take(&cursor, 4);
    if (cursor.left >= 6 && memcmp(cursor.next, "\x41\xbb", 2) == 0) /* mov $index, %r11d */
        cursor_take(&cursor, 6);
    if (cursor.left && *cursor.next == 0xf2) /* bnd */
        cursor_take(&cursor, 1);
    if (cursor_unsigned(&cursor, 2) != 0x25ff) /* jmp *slot(%rip) */
        return 0;
    int64_t distance = cursor_signed(&cursor, 4);
    return cursor.failed ? 0 : address + (cursor.next - stub) + distance;
}

/* Short stubs, two in the room of one, have no lazy part. */
static uint64_t stub_slot(const struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
    uint64_t into = address - section->sh_addr, start = address - into % STUB_BYTES;
    uint64_t first = jump_slot(file, start, STUB_BYTES);
    return into % STUB_BYTES >= 8 && first ? jump_slot(file, start + 8, 8) ?: first : first;
}

static char *target_name(const struct elf_dynamic *dynamic, const Elf64_Rela *relocation,
                         const struct elf_symbols *tables, size_t table_count)
{
    if (ELF64_R_TYPE(relocation->r_info) == R_X86_64_IRELATIVE) {
        struct query resolver = {relocation->r_addend, relocation->r_addend};
        symbol_search(tables, table_count, &(query_list){&resolver, 1});
        return resolver.symbol;
    }
    const struct elf_symbols *table = &dynamic->symbols;
    uint64_t offset = ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym);
    Elf64_Sym symbol;
    if (offset >= table->entries.bytes ||
        !elf_file_read(table->file, table->entries.offset + offset, &symbol, sizeof symbol))
        return NULL;
    return elf_file_string(table->file, table->strings, symbol.st_name);
}

struct stub_search {
    const struct elf_dynamic *dynamic;
    struct map wanted; /* by slot, an index of `relocations` */
    ARRAY(Elf64_Rela) relocations;
    size_t missing;
};

static void find_relocations(struct stub_search *search, struct elf_extent extent)
{
    struct elf_records records = {search->dynamic->symbols.file, extent, sizeof(Elf64_Rela)};
    for (const Elf64_Rela *found; search->missing && (found = elf_records_next(&records));) {
        uint32_t index = map_get(&search->wanted, found->r_offset);
        if (index < search->relocations.count) {
            search->relocations.items[index] = *found;
            search->missing--;
        }
    }
}

static int find_slots(struct stub_search *search, const query_list *queries, uint64_t *slots)
{
    const struct elf_file *file = search->dynamic->symbols.file;
    for (size_t i = 0; i < LENGTH(SECTIONS); i++) {
        const Elf64_Shdr *section = elf_file_section(file, SECTIONS[i]);
        for (size_t q = 0; section && q < queries->count; q++) {
            if (queries->items[q].address - section->sh_addr >= section->sh_size)
                continue;
            slots[q] = stub_slot(file, section, queries->items[q].address);
            if (!slots[q] || map_get(&search->wanted, slots[q]) != MAP_ABSENT)
                continue;
            if (map_put(&search->wanted, slots[q], search->missing++) < 0 ||
                ARRAY_PUSH(&search->relocations, (Elf64_Rela){0}) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

int plt_name(const struct elf_dynamic *dynamic, const struct elf_symbols *tables,
             size_t table_count, query_list *queries)
{
    struct stub_search search = {dynamic};
    AUTO_FREE uint64_t *slots = calloc(queries->count + 1, sizeof *slots);
    int result = slots ? find_slots(&search, queries, slots) : -ENOMEM;
    find_relocations(&search, dynamic->plt_relocations);
    find_relocations(&search, dynamic->relocations);
    for (size_t q = 0; q < queries->count && result == 0; q++) {
        uint32_t index = map_get(&search.wanted, slots[q]);
        if (index >= search.relocations.count)
            continue;
        AUTO_FREE char *target =
            target_name(dynamic, &search.relocations.items[index], tables, table_count);
        char *name;
        if (!target || !*target)
            continue;
        if (asprintf(&name, "%s@plt", target) < 0) {
            result = -ENOMEM;
        } else {
            free(queries->items[q].symbol);
            queries->items[q].symbol = name;
        }
    }
    map_deinit(&search.wanted);
    ARRAY_FREE(&search.relocations);
    return result;
}
