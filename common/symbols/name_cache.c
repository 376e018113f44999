#include "common/symbols/name_cache.h"

#include <errno.h>

int name_cache_add(struct name_cache *cache, uint64_t address, const char *symbol, const char *file,
                   struct name_entry entry)
{
    entry.name = string_pool_intern(&cache->strings, symbol ?: "");
    entry.file = string_pool_intern(&cache->strings, file ?: "");
    if (cache->strings.failure || ARRAY_PUSH(&cache->entries, entry) < 0)
        return -ENOMEM;
    if (map_get(&cache->by_address, address) != MAP_ABSENT)
        return 0;
    return map_put(&cache->by_address, address, cache->entries.count - 1);
}

const struct name_entry *name_cache_find(const struct name_cache *cache, uint64_t address)
{
    uint32_t index = map_get(&cache->by_address, address);
    return index == MAP_ABSENT ? NULL : &cache->entries.items[index];
}

size_t name_cache_bytes(const struct name_cache *cache)
{
    size_t slots =
        cache->strings.index.capacity + cache->by_address.capacity + cache->short_names.capacity;
    return cache->strings.text.capacity + cache->strings.offsets.capacity * sizeof(uint32_t) +
           cache->entries.capacity * sizeof(struct name_entry) + slots * sizeof(struct map_slot);
}

void name_cache_deinit(struct name_cache *cache)
{
    string_pool_deinit(&cache->strings);
    ARRAY_FREE(&cache->entries);
    map_deinit(&cache->by_address);
    map_deinit(&cache->short_names);
}
