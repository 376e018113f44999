#include "common/symbols/naming.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/symbols/module_private.h"
#include "common/symbols/symbol_search.h"

static int compare_queries(const void *left, const void *right)
{
    const struct symbol_query *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static int resolve(struct profile *profile, uint32_t index, struct module *module)
{
    ARRAY(struct symbol_query) queries = {0};
    int result = 0;
    module_load_rows(module);
    ARRAY_EACH (frame, &profile->frames)
        if (frame->module == index && frame->function == PROFILE_NONE &&
            !name_cache_find(&module->names, frame->address))
            result |= ARRAY_PUSH(
                &queries,
                (struct symbol_query){frame->address,
                                      unwind_data_function_start(&module->unwind, frame->address)});
    if (queries.count)
        qsort(queries.items, queries.count, sizeof *queries.items, compare_queries);
    struct elf_symbols tables[] = {elf_symbols_of_section(&module->file, SHT_SYMTAB),
                                   module->dynamic.symbols};
    result |= symbol_search(tables, LENGTH(tables), queries.items, queries.count);
    ARRAY_EACH (query, &queries) {
        result |= name_cache_add(&module->names, query->address, query->symbol, NULL,
                                 (struct name_entry){.start = query->start ?: query->address});
        free(query->symbol);
    }
    ARRAY_FREE(&queries);
    module->names_bytes = name_cache_bytes(&module->names);
    return result;
}

static int name_frames(struct profile *profile, uint32_t index, const struct name_cache *names)
{
    ARRAY_EACH (frame, &profile->frames) {
        if (frame->module != index || frame->function != PROFILE_NONE)
            continue;
        const struct name_entry *entry = names ? name_cache_find(names, frame->address) : NULL;
        struct profile_function function = {.module = index, .kind = FUNCTION_UNNAMED};
        char unnamed[300] = "[unknown]";
        const char *name = unnamed;
        if (entry && entry->name) {
            function.kind = FUNCTION_NAMED;
            name = string_pool_text(&names->strings, entry->name);
        } else if (index != PROFILE_NONE) {
            snprintf(unnamed, sizeof unnamed, "%s+0x%" PRIx64,
                     basename(profile_text(profile, profile->modules.items[index].path)),
                     entry ? entry->start : frame->address);
        }
        function.name = string_pool_intern(&profile->strings, name);
        frame->function = profile_intern_function(profile, &function);
        if (frame->function == PROFILE_NONE)
            return -ENOMEM;
    }
    return 0;
}

int naming_apply(struct profile *profile, struct module *const *modules)
{
    int result = name_frames(profile, PROFILE_NONE, NULL);
    for (uint32_t i = 0; i < profile->modules.count && result == 0; i++) {
        struct module *module = modules[i];
        if (!module) {
            result = name_frames(profile, i, NULL);
            continue;
        }
        pthread_mutex_lock(&module->names_lock);
        result = resolve(profile, i, module) ?: name_frames(profile, i, &module->names);
        pthread_mutex_unlock(&module->names_lock);
    }
    return result;
}
