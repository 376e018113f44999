/* Rows that were found lately, by run-time address or, for leaves, by block of addresses.
 *
 * A handler runs with cold caches, and a table lookup is three dependent misses. Here it is one,
 * and that one can be started early. An entry is a single word, so threads share a cache without
 * locks:
 *
 *   key >> 12 (37 bits) | epoch (7) | -fp offset / 8 (5) | CFA offset / 8 (12) | 00 | from fp
 *
 * Its set gives the key's low bits. Whoever changes the regions changes the epoch, and empties the
 * cache. Only the common rules fit; a CFA offset of 0 stands for ROW_ROOT. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/abi/rows.h"

#define ROW_CACHE_BITS 12
#define ROW_CACHE_EPOCH_BITS 7
#define ROW_CACHE_RULE_BITS 20
#define ROW_CACHE_ADDRESS_BITS 48
#define ROW_CACHE_SIZES 3
#define ROW_CACHE_CFA_MASK 0x7ff8
#define ROW_CACHE_FP_MASK 0xf8
#define ROW_CACHE_FP_SHIFT 12

struct row_cache {
    _Alignas(16) _Atomic uint64_t sets[1 << ROW_CACHE_BITS][2]; /* the newer entry first */
};

static inline unsigned row_cache_block_bits(int size)
{
    return 0x850 >> 4 * size & 15; /* blocks of 1, 32 and 256 bytes */
}

/* At size 0, an address is its own key. It must have at most ROW_CACHE_ADDRESS_BITS. */
static inline uint64_t row_cache_key(uint64_t address, int size)
{
    return address >> row_cache_block_bits(size) | (uint64_t)(size + !!size)
                                                       << (ROW_CACHE_ADDRESS_BITS - 1);
}

/* That of the largest block around the address for which its row holds. */
static inline uint64_t row_cache_widest_key(uint64_t address, struct row_span span)
{
    int size = ROW_CACHE_SIZES - 1;
    for (; size; size--) {
        unsigned bytes = 1U << row_cache_block_bits(size), before = address & (bytes - 1);
        if (before <= span.before && bytes - before <= span.after)
            break;
    }
    return row_cache_key(address, size);
}

static inline _Atomic uint64_t *row_cache_set(struct row_cache *cache, uint64_t key)
{
    return cache->sets[(key ^ key >> ROW_CACHE_BITS) % (1 << ROW_CACHE_BITS)];
}

static inline uint64_t row_cache_tag(uint64_t key, uint8_t epoch)
{
    return key >> ROW_CACHE_BITS << ROW_CACHE_EPOCH_BITS | epoch % (1 << ROW_CACHE_EPOCH_BITS);
}

static inline bool row_cache_get(struct row_cache *cache, uint8_t epoch, uint64_t key,
                                 struct unwind_row *row)
{
    _Atomic uint64_t *set = row_cache_set(cache, key);
    uint64_t entry = atomic_load_explicit(set, memory_order_relaxed);
    if (__builtin_expect(entry >> ROW_CACHE_RULE_BITS != row_cache_tag(key, epoch), 0))
        entry = atomic_load_explicit(set + 1, memory_order_relaxed);
    if (!entry || entry >> ROW_CACHE_RULE_BITS != row_cache_tag(key, epoch))
        return false;
    row->cfa_offset = (int32_t)(entry & ROW_CACHE_CFA_MASK);
    row->fp_offset = (int16_t) - (entry >> ROW_CACHE_FP_SHIFT & ROW_CACHE_FP_MASK);
    row->kind = !row->cfa_offset ? ROW_ROOT : entry & 1 ? ROW_FP : ROW_SP;
    return true;
}

static inline void row_cache_put(struct row_cache *cache, uint8_t epoch, uint64_t key,
                                 struct unwind_row row)
{
    uint64_t cfa = (uint32_t)row.cfa_offset, fp = (uint16_t)-row.fp_offset,
             rule = fp << ROW_CACHE_FP_SHIFT | cfa | (row.kind == ROW_FP);
    bool fits = (row.kind == ROW_SP || row.kind == ROW_FP) && cfa && !(cfa & ~ROW_CACHE_CFA_MASK) &&
                !(fp & ~ROW_CACHE_FP_MASK);
    if (!fits && row.kind != ROW_ROOT)
        return;
    _Atomic uint64_t *set = row_cache_set(cache, key);
    atomic_store_explicit(set + 1, atomic_load_explicit(set, memory_order_relaxed),
                          memory_order_relaxed);
    atomic_store_explicit(set, row_cache_tag(key, epoch) << ROW_CACHE_RULE_BITS | (fits ? rule : 0),
                          memory_order_relaxed);
}

static inline __attribute__((always_inline)) void row_cache_prefetch_leaf(struct row_cache *cache,
                                                                          uint64_t pc)
{
    for (int size = 0; size < ROW_CACHE_SIZES; size++)
        __builtin_prefetch(row_cache_set(cache, row_cache_key(pc, size)));
}
