#include "daemon/heap/survey.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/abi/agent.h"
#include "common/base/cleanup.h"
#include "common/symbols/module_layout.h"

enum {
    CHUNK_WORDS = 4096,
    DATA_MAX_BYTES = 64 << 20,
    BSS_MAX_BYTES = 4 << 20, /* a larger one is mostly arrays */
    MAX_AGENTS = 16,
};

static bool read_table(const struct process *process, uint64_t lasting, struct heap_table *table)
{
    return process_peek(process, lasting + HEAP_TABLE_OFFSET, table, sizeof *table) &&
           table->magic == HEAP_TABLE_MAGIC;
}

/* Each build's agent has its lasting state right after its code. */
static size_t read_tables(struct process *process, struct heap_table *tables)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    size_t count = 0;
    struct maps_entry entry;
    if (process_read_maps(process, &text) < 0)
        return 0;
    for (char *cursor = text.items; count < MAX_AGENTS && maps_next(&cursor, &entry);) {
        uint64_t magic;
        count += !strcmp(entry.access, "r-xp") && !entry.path[0] &&
                 process_peek(process, entry.start, &magic, sizeof magic) && magic == AGENT_MAGIC &&
                 read_table(process, entry.end, &tables[count]);
    }
    return count;
}

static bool add(struct replacements *replacements, uint64_t from, uint64_t to, int function)
{
    return !from || from == to ||
           ARRAY_PUSH(&replacements->list, (struct replacement){from, to, function}) == 0;
}

bool replacements_read(struct replacements *replacements, struct process *process,
                       const struct allocator *allocator, uint64_t agent_base, bool restore)
{
    struct heap_table own, tables[MAX_AGENTS];
    size_t count = read_tables(process, tables);
    bool read = read_table(process, agent_base + AGENT_TEXT_BYTES, &own);
    replacements->list.count = 0;
    for (int i = 0; read && i < HEAP_FUNCTION_COUNT; i++) {
        uint64_t real = allocator->real[i], to = restore ? real : own.entries[i].hook;
        read &= add(replacements, real, to, i);
        for (const struct heap_table *table = tables; real && table < tables + count; table++)
            for (int j = 0; j < HEAP_TABLE_ENTRIES; j++)
                if (table->entries[j].real == real)
                    read &= add(replacements, table->entries[j].hook, to, i);
    }
    return read;
}

const struct replacement *replacements_find(const struct replacements *replacements, uint64_t value)
{
    ARRAY_EACH (replacement, &replacements->list)
        if (replacement->from == value)
            return replacement;
    return NULL;
}

static void keep(struct survey *survey, struct heap_patch patch)
{
    if (survey->count < HEAP_MAX_PATCHES)
        ARRAY_PUSH(survey, patch);
}

/* The loader has made whole pages read-only, and left the rest of the last one writable. */
static void find_seal(const struct library *library, struct heap_patch *patch)
{
    uint64_t page_mask = -(uint64_t)getpagesize();
    const Elf64_Phdr *segment;
    for (size_t i = 0; (segment = module_segment(library->module, i)); i++) {
        uint64_t start = library->bias + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && patch->address >= (start & page_mask) &&
            patch->address < ((start + segment->p_memsz) & page_mask)) {
            patch->sealed_start = patch->address & page_mask;
            patch->sealed_bytes = -page_mask;
            patch->protection = PROT_READ;
        }
    }
}

/* One bit for each value that is sought, so that most words are passed over at once. */
static uint64_t sieve_bit(uint64_t value)
{
    return UINT64_C(1) << (value * 0x9e3779b97f4a7c15U >> 58);
}

void replacements_scan(const struct replacements *replacements, const struct process *process,
                       uint64_t start, uint64_t end, replacement_visitor *visit, void *context)
{
    uint64_t words[CHUNK_WORDS], lowest = UINT64_MAX, highest = 0, sieve = 0;
    ARRAY_EACH (replacement, &replacements->list) {
        lowest = MIN(lowest, replacement->from);
        highest = MAX(highest, replacement->from);
        sieve |= sieve_bit(replacement->from);
    }
    for (uint64_t address = roundup(start, 8); address + 8 <= end; address += sizeof words) {
        size_t count = MIN((end - address) / 8, CHUNK_WORDS);
        if (!process_peek(process, address, words, count * 8))
            continue;
        for (size_t i = 0; i < count; i++) {
            const struct replacement *replacement =
                words[i] - lowest <= highest - lowest && sieve & sieve_bit(words[i])
                    ? replacements_find(replacements, words[i])
                    : NULL;
            if (replacement)
                visit(context, address + i * 8, replacement);
        }
    }
}

struct library_scan {
    struct survey *survey;
    const struct library *library;
};

static void take_word(void *context, uint64_t address, const struct replacement *replacement)
{
    const struct library_scan *scan = context;
    const struct library *library = scan->library;
    struct heap_patch patch = {address, replacement->from, replacement->to,
                               .link_map = library->lasting ? 0 : library->link_map,
                               .dynamic = library->dynamic};
    find_seal(library, &patch);
    keep(scan->survey, patch);
    scan->survey->has_frees |= replacement_frees(replacement);
}

void survey_take(struct survey *survey, const struct process *process,
                 const struct libraries *libraries, const struct allocator *allocator,
                 const struct replacements *replacements)
{
    survey->count = 0;
    survey->has_frees = false;
    ARRAY_EACH (symbol, &allocator->symbols) {
        struct heap_patch patch = symbol->patch;
        const struct replacement *replacement =
            process_peek(process, patch.address, &patch.from, sizeof patch.from)
                ? replacements_find(replacements, allocator->bias + patch.from)
                : NULL;
        if (!replacement)
            continue;
        patch.to = replacement->to - allocator->bias;
        keep(survey, patch);
    }
    ARRAY_EACH (library, libraries) {
        const Elf64_Phdr *segment;
        for (size_t i = 0; (segment = module_segment(library->module, i)); i++) {
            uint64_t start = library->bias + segment->p_vaddr;
            uint64_t bytes =
                MIN(segment->p_memsz, MIN(segment->p_filesz, DATA_MAX_BYTES) + BSS_MAX_BYTES);
            if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
                replacements_scan(replacements, process, start, start + bytes, take_word,
                                  &(struct library_scan){survey, library});
        }
    }
}
