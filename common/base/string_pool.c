#include "common/base/string_pool.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/base/text.h"

/* The id of valid text, or MAP_ABSENT with `key` set to a free key for it. */
static uint32_t find(const struct string_pool *pool, const char *text, size_t length, uint64_t *key)
{
    for (*key = hash_bytes(text, length);; ++*key) {
        uint32_t id = map_get(&pool->index, *key);
        if (id == MAP_ABSENT)
            return id;
        if (string_pool_length(pool, id) == length &&
            memcmp(string_pool_text(pool, id), text, length) == 0)
            return id;
    }
}

static uint32_t fail(struct string_pool *pool)
{
    pool->failure = -ENOMEM;
    return 0;
}

static uint32_t append(struct string_pool *pool, const char *text, size_t length, uint64_t key)
{
    size_t start = pool->text.count;
    uint32_t id = pool->offsets.count ? (uint32_t)pool->offsets.count : 1;
    /* The text may be part of a string of this pool, which is about to move. */
    size_t inside = (uintptr_t)text - (uintptr_t)pool->text.items;
    if (length >= UINT32_MAX - start || ARRAY_RESERVE(&pool->text, start + length + 1) < 0 ||
        ARRAY_RESERVE(&pool->offsets, (size_t)id + 1) < 0 || map_put(&pool->index, key, id) < 0)
        return fail(pool);
    memcpy(pool->text.items + start, inside < start ? pool->text.items + inside : text, length);
    pool->text.items[start + length] = '\0';
    pool->text.count += length + 1;
    pool->offsets.items[0] = 0;
    pool->offsets.items[id] = (uint32_t)start;
    pool->offsets.count = (size_t)id + 1;
    return id;
}

uint32_t string_pool_intern_bytes(struct string_pool *pool, const char *text, size_t length)
{
    if (length == 0)
        return 0;
    uint64_t key;
    uint32_t id = find(pool, text, length, &key);
    if (id != MAP_ABSENT)
        return id;
    if (text_is_valid(text, length))
        return append(pool, text, length, key);

    AUTO_FREE char *repaired = text_repair(text, length);
    if (!repaired)
        return fail(pool);
    length = strlen(repaired);
    id = find(pool, repaired, length, &key);
    return id != MAP_ABSENT ? id : append(pool, repaired, length, key);
}

uint32_t string_pool_intern(struct string_pool *pool, const char *text)
{
    return text ? string_pool_intern_bytes(pool, text, strlen(text)) : 0;
}

uint32_t string_pool_carry(struct string_pool *pool, const struct string_pool *from, uint32_t *ids,
                           uint32_t id)
{
    if (id && !ids[id])
        ids[id] = string_pool_intern_bytes(pool, string_pool_text(from, id),
                                           string_pool_length(from, id));
    return ids[id];
}

int string_pool_copy(struct string_pool *copy, const struct string_pool *pool)
{
    *copy = (struct string_pool){.failure = pool->failure};
    if (ARRAY_COPY(&copy->text, &pool->text) < 0 ||
        ARRAY_COPY(&copy->offsets, &pool->offsets) < 0 ||
        map_copy(&copy->index, &pool->index) < 0) {
        string_pool_deinit(copy);
        return -ENOMEM;
    }
    return 0;
}

void string_pool_deinit(struct string_pool *pool)
{
    ARRAY_FREE(&pool->text);
    ARRAY_FREE(&pool->offsets);
    map_deinit(&pool->index);
    pool->failure = 0;
}
