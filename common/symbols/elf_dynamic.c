#include "common/symbols/elf_dynamic.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

/* A module is opened on the collector thread, so what a file claims must not cost much. */
#define MAX_DYNAMIC_BYTES 16384
#define MAX_DYNAMIC_SYMBOLS (UINT64_C(1) << 21)

struct elf_symbols elf_symbols_of_section(const struct elf_file *file, uint32_t type)
{
    ARRAY_EACH (section, &file->sections)
        if (section->sh_type == type && section->sh_link < file->sections.count &&
            section->sh_size <= ELF_MAX_PIECE_BYTES)
            return (struct elf_symbols){
                file, elf_section_extent(section),
                elf_section_extent(&file->sections.items[section->sh_link])};
    return (struct elf_symbols){file};
}

/* The value of the next entry with `tag`; 0 and a failed cursor if there is none. */
static uint64_t next_value(struct cursor *entries, uint64_t tag)
{
    for (uint64_t found; (found = cursor_u64(entries)) != DT_NULL;) {
        uint64_t value = cursor_u64(entries);
        if (found == tag)
            return value;
    }
    cursor_fail(entries);
    return 0;
}

static uint64_t value_of(struct cursor entries, uint64_t tag)
{
    return next_value(&entries, tag);
}

static struct elf_extent extent_of(const struct elf_file *file, uint64_t address, uint64_t bytes)
{
    struct elf_extent extent = elf_file_extent_at(file, address);
    extent.bytes = address && bytes <= ELF_MAX_PIECE_BYTES ? MIN(extent.bytes, bytes) : 0;
    return extent;
}

/* Only a hash table tells how many symbols there are: GNU's ends with its last chain. */
static uint64_t count_symbols(const struct elf_file *file, struct cursor entries)
{
    uint32_t words[4];
    uint64_t hash = value_of(entries, DT_HASH);
    if (hash)
        return elf_file_read_at(file, hash, words, 8) == 8 ? words[1] : 0;
    hash = value_of(entries, DT_GNU_HASH);
    if (!hash || elf_file_read_at(file, hash, words, sizeof words) != sizeof words)
        return 0;
    uint64_t bucket_count = words[0], first_hashed = words[1], last = 0;
    uint64_t buckets = hash + sizeof words + words[2] * UINT64_C(8);
    struct elf_records records = {
        file, extent_of(file, buckets, MIN(bucket_count, MAX_DYNAMIC_SYMBOLS) * 4), 4};
    for (const uint32_t *bucket; (bucket = elf_records_next(&records));)
        last = MAX(last, *bucket);
    if (last < first_hashed)
        return first_hashed;
    uint64_t chain = buckets + (bucket_count + last - first_hashed) * 4;
    records = (struct elf_records){file, extent_of(file, chain, MAX_DYNAMIC_SYMBOLS * 4), 4};
    for (const uint32_t *link; (link = elf_records_next(&records)) && !(*link & 1);)
        last++;
    return last + 1;
}

int elf_dynamic_init(struct elf_dynamic *dynamic, const struct elf_file *file)
{
    *dynamic = (struct elf_dynamic){.symbols = elf_symbols_of_section(file, SHT_DYNSYM)};
    const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
    if (!segment) {
        const Elf64_Shdr *section = elf_file_section(file, ".rela.plt");
        if (section)
            dynamic->plt_relocations = extent_of(file, section->sh_addr, section->sh_size);
        return 0;
    }
    AUTO(blob_free)
    struct blob blob = elf_file_load(
        file, (struct elf_extent){segment->p_offset, MIN(segment->p_filesz, MAX_DYNAMIC_BYTES)});
    struct cursor entries = blob_cursor(blob);

    struct elf_extent strings =
        extent_of(file, value_of(entries, DT_STRTAB), value_of(entries, DT_STRSZ));
    if (!dynamic->symbols.entries.bytes) {
        dynamic->symbols.strings = strings;
        dynamic->symbols.entries = extent_of(file, value_of(entries, DT_SYMTAB),
                                             count_symbols(file, entries) * sizeof(Elf64_Sym));
    }
    dynamic->symbols.entries.bytes =
        MIN(dynamic->symbols.entries.bytes, MAX_DYNAMIC_SYMBOLS * sizeof(Elf64_Sym));
    dynamic->relocations =
        extent_of(file, value_of(entries, DT_RELA), value_of(entries, DT_RELASZ));
    dynamic->plt_relocations =
        extent_of(file, value_of(entries, DT_JMPREL), value_of(entries, DT_PLTRELSZ));
    uint64_t name = value_of(entries, DT_SONAME);
    if (name)
        dynamic->soname = elf_file_string(file, strings, name);
    while ((name = next_value(&entries, DT_NEEDED))) {
        char *needed = elf_file_string(file, strings, name);
        if (needed && ARRAY_PUSH(&dynamic->needed, needed) < 0) {
            free(needed);
            return -ENOMEM;
        }
    }
    return 0;
}

void elf_dynamic_deinit(struct elf_dynamic *dynamic)
{
    free(dynamic->soname);
    ARRAY_EACH (needed, &dynamic->needed)
        free(*needed);
    ARRAY_FREE(&dynamic->needed);
}

bool elf_dynamic_imports(const struct elf_dynamic *dynamic, const char *const *names)
{
    const struct elf_symbols *table = &dynamic->symbols;
    /* The names of imports tend to be neighbours, so one window serves many. */
    char window[16384];
    uint64_t window_start = 0, window_bytes = 0;
    struct elf_records records = {table->file, table->entries, sizeof(Elf64_Sym)};
    for (const Elf64_Sym *symbol; (symbol = elf_records_next(&records));) {
        uint64_t index = symbol->st_name;
        if (symbol->st_shndx != SHN_UNDEF || index >= table->strings.bytes)
            continue;
        for (const char *const *name = names; *name; name++) {
            size_t bytes = strlen(*name) + 1;
            if (index < window_start || index + bytes > window_start + window_bytes) {
                window_start = index - MIN(index, sizeof window / 2);
                window_bytes = MIN(sizeof window, table->strings.bytes - window_start);
                if (!elf_file_read(table->file, table->strings.offset + window_start, window,
                                   window_bytes))
                    return false;
            }
            if (index + bytes <= window_start + window_bytes &&
                memcmp(window + (index - window_start), *name, bytes) == 0)
                return true;
        }
    }
    return false;
}
