#include "common/base/map.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int map_reserve(struct map *map, size_t count)
{
    size_t capacity = map->capacity ? map->capacity : 16;
    while (count > capacity / 4 * 3)
        capacity *= 2;
    if (capacity == map->capacity)
        return 0;
    struct map grown = {calloc(capacity, sizeof *map->slots), map->count, capacity};
    if (!grown.slots)
        return -ENOMEM;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value_plus_1)
            *map_probe(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return 0;
}

int map_put(struct map *map, uint64_t key, uint32_t value)
{
    if (map_reserve(map, map->count + 1) < 0)
        return -ENOMEM;
    struct map_slot *slot = map_probe(map, key);
    map->count += !slot->value_plus_1;
    *slot = (struct map_slot){key, value + 1};
    return 0;
}

void map_remove(struct map *map, uint64_t key)
{
    if (map_get(map, key) == MAP_ABSENT)
        return;
    size_t i = map_probe(map, key) - map->slots;
    map->slots[i].value_plus_1 = 0;
    map->count--;
    /* The keys that follow may have been placed beyond this one, so each is placed again. */
    while (map->slots[i = (i + 1) & (map->capacity - 1)].value_plus_1) {
        struct map_slot slot = map->slots[i];
        map->slots[i].value_plus_1 = 0;
        *map_probe(map, slot.key) = slot;
    }
}

int map_copy(struct map *copy, const struct map *map)
{
    *copy = (struct map){0};
    if (!map->capacity)
        return 0;
    struct map_slot *slots = malloc(map->capacity * sizeof *slots);
    if (!slots)
        return -ENOMEM;
    memcpy(slots, map->slots, map->capacity * sizeof *slots);
    *copy = (struct map){slots, map->count, map->capacity};
    return 0;
}

void map_deinit(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
