#include "common/symbols/symbol_search.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

struct candidate {
    uint64_t start, end;
    const struct elf_symbols *table;
    uint32_t name_index;
    uint8_t info;
    char *name; /* read on demand */
};

struct search {
    query_list *queries;
    uint64_t *nearest; /* for each query, the last symbol's start since the query before */
    ARRAY(struct candidate) candidates;
};

static bool is_code(const struct elf_file *file, const Elf64_Sym *symbol)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_name)
        return false;
    /* Assembly often leaves the type out; local ones of that kind are mere labels. */
    if (type == STT_NOTYPE && (symbol->st_size || ELF64_ST_BIND(symbol->st_info) != STB_LOCAL) &&
        symbol->st_shndx < file->sections.count) {
        const Elf64_Shdr *section = &file->sections.items[symbol->st_shndx];
        return section->sh_flags & SHF_EXECINSTR &&
               symbol->st_value - section->sh_addr < section->sh_size;
    }
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

static int collect(struct search *search, const struct elf_symbols *table)
{
    struct elf_records records = {table->file, table->entries, sizeof(Elf64_Sym)};
    for (const Elf64_Sym *symbol; (symbol = elf_records_next(&records));) {
        if (!is_code(table->file, symbol))
            continue;
        uint64_t start = symbol->st_value, end = start + symbol->st_size;
        size_t first = query_list_from(search->queries, start);
        if (first == search->queries->count || end < start)
            continue;
        search->nearest[first] = MAX(search->nearest[first], start);
        if (symbol->st_size && search->queries->items[first].address >= end)
            continue;
        struct candidate candidate = {start, end, table, symbol->st_name, symbol->st_info};
        if (ARRAY_PUSH(&search->candidates, candidate) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Without its version, as in memcpy@@GLIBC_2.14. "" if it cannot be read. */
static const char *name_of(struct candidate *candidate)
{
    if (!candidate->name) {
        const struct elf_symbols *table = candidate->table;
        candidate->name = elf_file_string(table->file, table->strings, candidate->name_index);
        if (candidate->name)
            *strchrnul(candidate->name, '@') = '\0';
    }
    return candidate->name ?: "";
}

/* Lower is more public: `write` before `__write`, and that before a local `__GI___write`. */
static uint64_t privacy(struct candidate *candidate)
{
    const char *name = name_of(candidate);
    uint64_t underscores = strncmp(name, "_Z", 2) == 0 ? 0 : strspn(name, "_");
    uint64_t local = ELF64_ST_BIND(candidate->info) == STB_LOCAL;
    uint64_t obsolete = strcmp(name, "cfree") == 0; /* which glibc keeps beside free */
    return !*name ? UINT64_MAX : local << 48 | (underscores + obsolete) << 24 | strlen(name);
}

static bool is_better(struct candidate *a, struct candidate *b)
{
    uint64_t left = privacy(a), right = privacy(b);
    return left != right ? left < right : strcmp(name_of(a), name_of(b)) < 0;
}

/* By start, and there the longest first. */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return ORDER(a->start, b->start) ?: ORDER(b->end, a->end);
}

/* A symbol without a size reaches as far as its unwind entry. Lacking both, it reaches the next
 * symbol, provided that the table lists them all. */
static bool reaches(const struct candidate *label, const struct query *query, uint64_t nearest)
{
    if (query->start)
        return label->start == query->start;
    const struct elf_file *file = label->table->file;
    const Elf64_Shdr *section = elf_file_section_at(file, label->start);
    return label->start == nearest && section &&
           query->address - section->sh_addr < section->sh_size &&
           elf_symbols_of_section(file, SHT_SYMTAB).entries.offset == label->table->entries.offset;
}

static int answer(struct search *search)
{
    /* The symbols that have begun, innermost last. */
    AUTO_FREE struct candidate **open = calloc(search->candidates.count, sizeof *open);
    if (!open)
        return -ENOMEM;
    struct candidate *next = search->candidates.items, *end = next + search->candidates.count;
    struct candidate *label = NULL;
    size_t depth = 0;
    uint64_t nearest = 0;
    for (size_t i = 0; i < search->queries->count; i++) {
        struct query *query = &search->queries->items[i];
        for (; next < end && next->start <= query->address; next++) {
            struct candidate *top = depth ? open[depth - 1] : NULL;
            if (next->start == next->end) {
                if (!label || label->start != next->start || is_better(next, label))
                    label = next;
            } else if (!top || top->start != next->start || top->end != next->end) {
                open[depth++] = next;
            } else if (is_better(next, top)) {
                open[depth - 1] = next;
            }
        }
        while (depth && open[depth - 1]->end <= query->address)
            depth--;
        nearest = MAX(nearest, search->nearest[i]);
        struct candidate *best = depth ? open[depth - 1] : NULL;
        if (!best && label && reaches(label, query, nearest))
            best = label;
        if (best && *name_of(best) && !(query->symbol = strdup(best->name)))
            return -ENOMEM;
    }
    return 0;
}

int symbol_search(const struct elf_symbols *tables, size_t table_count, query_list *queries)
{
    if (!queries->count)
        return 0;
    AUTO_FREE uint64_t *nearest = calloc(queries->count, sizeof *nearest);
    struct search search = {queries, nearest};
    int result = nearest ? 0 : -ENOMEM;
    for (size_t i = 0; i < table_count && result == 0; i++)
        result = collect(&search, &tables[i]);
    if (result == 0 && search.candidates.count) {
        ARRAY_SORT(&search.candidates, compare_candidates);
        result = answer(&search);
    }
    ARRAY_EACH (candidate, &search.candidates)
        free(candidate->name);
    ARRAY_FREE(&search.candidates);
    return result;
}
