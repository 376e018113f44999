#include "daemon/engine/bpf/kernel_symbols.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"

/* Symbols have no sizes. Code further than this from one was loaded after they were read. */
#define FUNCTION_MAX_BYTES (128 << 10)

/* "ADDRESS TYPE NAME", and then perhaps a tab and a module. */
static int add_line(struct kernel_symbols *table, const char *line)
{
    char *rest;
    uint64_t address = strtoull(line, &rest, 16);
    if (!address || strlen(rest) < 4 || !strchr("tTwW", rest[1]))
        return 0;
    const char *name = rest + 3;
    if (!strncmp(name, "__pfx_", strlen("__pfx_"))) /* the padding before a function */
        return 0;
    size_t length = strcspn(name, "\t\n"), offset = table->names.count;
    if (ARRAY_RESERVE(&table->names, offset + length + 1) < 0)
        return -ENOMEM;
    memcpy(table->names.items + offset, name, length);
    table->names.items[offset + length] = '\0';
    table->names.count += length + 1;
    return ARRAY_PUSH(&table->symbols, (struct kernel_symbol){address, offset, PROFILE_NONE});
}

static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left, *b = right;
    return a->address != b->address ? (a->address > b->address) - (a->address < b->address)
                                    : (a->name > b->name) - (a->name < b->name);
}

int kernel_symbols_read(struct kernel_symbols *table, FILE *stream)
{
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stream) > 0;)
        if (add_line(table, line) < 0)
            return -ENOMEM;
    if (!table->symbols.count)
        return -EPERM;
    qsort(table->symbols.items, table->symbols.count, sizeof *table->symbols.items,
          compare_symbols);
    return 0;
}

void kernel_symbols_deinit(struct kernel_symbols *table)
{
    ARRAY_FREE(&table->symbols);
    ARRAY_FREE(&table->names);
}

uint32_t kernel_symbols_frame(struct kernel_symbols *table, struct profile *profile,
                              uint64_t address)
{
    struct kernel_symbol *symbol = table->symbols.items;
    for (size_t count = table->symbols.count; count > 1; count -= count / 2)
        symbol += symbol[count / 2].address <= address ? count / 2 : 0;
    if (!symbol || address - symbol->address >= FUNCTION_MAX_BYTES)
        return profile_intern_label(profile, "[unknown]", FUNCTION_KERNEL);
    if (symbol->frame == PROFILE_NONE)
        symbol->frame =
            profile_intern_label(profile, table->names.items + symbol->name, FUNCTION_KERNEL);
    return symbol->frame;
}
