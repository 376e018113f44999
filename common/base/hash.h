/* Keys for a map, from values wider than 64 bits. Two values may share a key: the caller compares
 * what it finds, and moves on to the next key if it differs. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#define XXH_FORCE_MEMORY_ACCESS 0 /* memcpy: its choice for aarch64 breaks the aliasing rules */
#include <xxhash.h>

#include "common/base/map.h"

static inline uint64_t hash_bytes(const void *bytes, size_t length)
{
    return XXH3_64bits(bytes, length);
}

/* The one of `rows` that has the same bytes; or MAP_ABSENT, with `key` set to a free key for it. */
static inline uint32_t hash_find_row(const struct map *index, const void *rows, const void *row,
                                     size_t row_bytes, uint64_t *key)
{
    for (*key = hash_bytes(row, row_bytes);; ++*key) {
        uint32_t found = map_get(index, *key);
        if (found == MAP_ABSENT ||
            memcmp((const char *)rows + found * row_bytes, row, row_bytes) == 0)
            return found;
    }
}
