/* Keys for a map, from values wider than 64 bits. Two values may share a key: the caller compares
 * what it finds, and moves on to the next key if it differs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#define XXH_FORCE_MEMORY_ACCESS 0 /* memcpy: its choice for aarch64 breaks the aliasing rules */
#include <xxhash.h>

static inline uint64_t hash_bytes(const void *bytes, size_t length)
{
    return XXH3_64bits(bytes, length);
}
