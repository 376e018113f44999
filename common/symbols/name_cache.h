/* What a module has found out about its addresses. A zeroed cache is empty. Not thread-safe. */
#pragma once

#include <stdbool.h>

#include "common/base/string_pool.h"

/* One function at an address. Those that it was inlined into follow it, up to the physical one. */
struct name_entry {
    uint32_t name, system_name, file; /* strings; a `name` of 0 if the function has none */
    uint32_t line;
    uint64_t start; /* of a function without a name */
    bool inlined;
};

struct name_cache {
    struct string_pool strings;
    ARRAY(struct name_entry) entries;
    struct map by_address;  /* the innermost entry */
    struct map short_names; /* by the string of a symbol */
};

/* Appends an entry for a function with `symbol`, which is demangled. `symbol` and `file` may be
 * NULL. The first entry that an address gets is its innermost. 0 or -ENOMEM. */
int name_cache_add(struct name_cache *cache, uint64_t address, const char *symbol, const char *file,
                   struct name_entry entry);

/* The innermost entry, or NULL. */
const struct name_entry *name_cache_find(const struct name_cache *cache, uint64_t address);

size_t name_cache_bytes(const struct name_cache *cache);
void name_cache_deinit(struct name_cache *cache);
