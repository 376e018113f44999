/* A hash map from 64-bit keys to 32-bit indexes. A zeroed map is empty. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAP_ABSENT UINT32_MAX

struct map_slot {
    uint64_t key;
    uint32_t value_plus_1; /* 0 in a free slot */
} __attribute__((packed));

struct map {
    struct map_slot *slots;
    size_t count, capacity; /* the capacity is a power of two */
};

static inline uint64_t map_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* The slot that holds `key`, or the free one where it belongs. Needs a capacity. */
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
    __uint128_t product = (__uint128_t)key * 0x9e3779b97f4a7c15U;
    for (size_t i = (uint64_t)(product >> 64) ^ (uint64_t)product >> 24;; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->value_plus_1 || slot->key == key)
            return slot;
    }
}

/* The value of `key`, or MAP_ABSENT. */
static inline uint32_t map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? map_probe(map, key)->value_plus_1 - 1 : MAP_ABSENT;
}

/* Each returns 0 or -ENOMEM. `value` is not MAP_ABSENT. */
int map_put(struct map *map, uint64_t key, uint32_t value);
int map_reserve(struct map *map, size_t count);
int map_copy(struct map *copy, const struct map *map);

/* Changes the value of a key that is there. */
static inline void map_set(struct map *map, uint64_t key, uint32_t value)
{
    map_probe(map, key)->value_plus_1 = value + 1;
}

/* The row of an ARRAY that `key` stands for; a new key gets the given one. MAP_ABSENT when memory
 * is short. */
#define MAP_ROW(map, key, array, ...)                                                              \
    ({                                                                                             \
        uint32_t row_ = map_get(map, key);                                                         \
        if (row_ == MAP_ABSENT && ARRAY_PUSH(array, __VA_ARGS__) == 0 &&                           \
            map_put(map, key, (uint32_t)(array)->count - 1) == 0)                                  \
            row_ = (uint32_t)(array)->count - 1;                                                   \
        row_;                                                                                      \
    })

void map_remove(struct map *map, uint64_t key);
void map_deinit(struct map *map);
