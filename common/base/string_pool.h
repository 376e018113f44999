/* Interned text: equal strings get one id, counted from 0, which is "". A zeroed pool holds only
 * that. Bytes that are not UTF-8 are stored as U+FFFD. Not thread-safe. */
#pragma once

#include <stdint.h>

#include "common/base/array.h"
#include "common/base/map.h"

struct string_pool {
    ARRAY(char) text;
    ARRAY(uint32_t) offsets;
    struct map index;
    int failure; /* -ENOMEM once a string could not be stored, and was given id 0 */
};

uint32_t string_pool_intern(struct string_pool *pool, const char *text);
uint32_t string_pool_intern_bytes(struct string_pool *pool, const char *text, size_t length);

/* Valid until the next string is interned. */
static inline const char *string_pool_text(const struct string_pool *pool, uint32_t id)
{
    return id ? pool->text.items + pool->offsets.items[id] : "";
}

static inline size_t string_pool_length(const struct string_pool *pool, uint32_t id)
{
    if (!id)
        return 0;
    size_t end = id + 1 < pool->offsets.count ? pool->offsets.items[id + 1] : pool->text.count;
    return end - pool->offsets.items[id] - 1;
}

/* Every id is below this. */
static inline size_t string_pool_count(const struct string_pool *pool)
{
    return pool->offsets.count ? pool->offsets.count : 1;
}

/* The id in `pool` of a string of `from`. `ids` remembers them: it has one for each, zeroed to
 * begin with. */
uint32_t string_pool_carry(struct string_pool *pool, const struct string_pool *from, uint32_t *ids,
                           uint32_t id);

int string_pool_copy(struct string_pool *copy, const struct string_pool *pool);
void string_pool_deinit(struct string_pool *pool);
