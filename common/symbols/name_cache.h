/* What has been found out about a module's addresses. A zeroed cache is empty. Not thread-safe. */
#pragma once

#include <stdbool.h>

#include "common/base/string_pool.h"
#include "common/symbols/cursor.h"

/* One function at an address. Those that it was inlined into follow it, up to the physical one. */
struct name_entry {
    uint64_t address;
    uint64_t start;                   /* of a function without a name */
    uint32_t name, system_name, file; /* strings; a `name` of 0 if the function has none */
    uint32_t line;
};

struct name_cache {
    struct string_pool strings;
    ARRAY(struct name_entry) entries;
    ARRAY(uint32_t) notes;  /* strings: what went wrong, for the user */
    struct map by_address;  /* the innermost entry */
    struct map short_names; /* by the string of a symbol */
    int failure;            /* -ENOMEM once something could not be stored */
};

/* An entry, before its text is interned. Any of the text may be NULL. */
struct name_answer {
    uint64_t address, start;
    const char *symbol, *file;
    uint32_t line;
    const char *name; /* where it is not to be derived from the symbol */
    bool from_source; /* `symbol` is from DWARF, and not from a symbol table */
};

/* An address's answers must be added one after the other, innermost first. */
void name_cache_add(struct name_cache *cache, struct name_answer answer);
void name_cache_add_note(struct name_cache *cache, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The innermost entry, or NULL; `count` is that of all the address's entries. */
const struct name_entry *name_cache_find(const struct name_cache *cache, uint64_t address,
                                         size_t *count);

/* The cache as bytes, to be freed; NULL when memory is short. */
char *name_cache_pack(const struct name_cache *cache, size_t *bytes);
/* Adds what a packed cache knows and this one does not. 0, -ENOMEM or -EBADMSG. */
int name_cache_merge(struct name_cache *cache, struct cursor packed);

void name_cache_deinit(struct name_cache *cache);
