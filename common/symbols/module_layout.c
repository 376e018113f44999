#include "common/symbols/module_layout.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/symbols/module_private.h"

const Elf64_Phdr *module_segment(const struct module *module, size_t index)
{
    return index < module->file.segments.count ? &module->file.segments.items[index] : NULL;
}

static uint64_t address_of(const struct elf_file *file, uint64_t offset)
{
    ARRAY_EACH (segment, &file->segments)
        if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz)
            return offset - segment->p_offset + segment->p_vaddr;
    return 0;
}

void module_visit_exports(const struct module *module,
                          void (*visit)(void *context, const struct module_export *export),
                          void *context)
{
    const struct elf_symbols *table = &module->dynamic.symbols;
    AUTO(blob_free) struct blob names = elf_file_load(&module->file, table->strings);
    if (!names.bytes)
        return;
    names.data[names.bytes - 1] = '\0';
    struct elf_records records = {&module->file, table->entries, sizeof(Elf64_Sym)};
    struct module_export export = {.entry_address =
                                       address_of(&module->file, table->entries.offset)};
    for (; (export.symbol = elf_records_next(&records));
         export.entry_address += sizeof(Elf64_Sym)) {
        if (export.symbol->st_shndx == SHN_UNDEF || export.symbol->st_name >= names.bytes)
            continue;
        export.name = (const char *)names.data + export.symbol->st_name;
        visit(context, &export);
    }
}

struct search {
    const char *name;
    Elf64_Sym found;
};

static void match(void *context, const struct module_export *export)
{
    struct search *search = context;
    if (!search->found.st_shndx && strcmp(export->name, search->name) == 0)
        search->found = *export->symbol;
}

Elf64_Sym module_find_export(const struct module *module, const char *name)
{
    struct search search = {name};
    module_visit_exports(module, match, &search);
    return search.found;
}
