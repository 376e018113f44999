#include "common/symbols/plt.h"

#include <errno.h>
#include <stdio.h>

#include "common/abi/arch.h"
#include "common/base/cleanup.h"
#include "common/base/map.h"
#include "common/symbols/plt_stubs.h"
#include ARCH_HEADER(common/symbols/machine)

static const char *const SECTIONS[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

void plt_add_rows(const struct elf_file *file, span_list *rows)
{
    for (size_t i = 0; i < LENGTH(SECTIONS); i++) {
        const Elf64_Shdr *section = elf_file_section(file, SECTIONS[i]);
        if (section)
            plt_stubs_add_rows(file, section, rows);
    }
}

static char *target_name(const struct elf_dynamic *dynamic, const Elf64_Rela *relocation,
                         const struct elf_symbols *tables, size_t table_count)
{
    if (ELF64_R_TYPE(relocation->r_info) == MACHINE_IRELATIVE) {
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
            slots[q] = plt_stubs_slot(file, section, queries->items[q].address);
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
