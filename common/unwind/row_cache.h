/* Rows that were found lately, by run-time address or, for leaves, by block of addresses.
 *
 * A handler runs with cold caches, and a table lookup is three dependent misses. Here it is one,
 * and that one can be started early. An entry is a single word, so threads share a cache without
 * locks:
 *
 *   key >> 13 (36 bits) | epoch (8) | -fp offset / 8 (5) | CFA offset / 8 (12) | 0 (2) | from fp
 * (1)
 *
 * The slot gives the key's low bits. Whoever changes the regions changes the epoch, and empties the
 * cache. Only the common rules fit; a CFA offset of 0 stands for ROW_ROOT. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/abi/rows.h"

#define ROW_CACHE_BITS 13
#define ROW_CACHE_RULE_BITS 20
#define ROW_CACHE_ADDRESS_BITS 48
#define ROW_CACHE_BLOCK_BYTES 32
#define ROW_CACHE_CFA_MASK 0x7ff8
#define ROW_CACHE_FP_MASK 0xf8
#define ROW_CACHE_FP_SHIFT 12

struct row_cache {
    _Atomic uint64_t entries[1 << ROW_CACHE_BITS];
};

/* An address is its own key. Only those of ROW_CACHE_ADDRESS_BITS may be looked for or put. */
static inline uint64_t row_cache_block_key(uint64_t address)
{
    return address / ROW_CACHE_BLOCK_BYTES | UINT64_C(1) << ROW_CACHE_ADDRESS_BITS;
}

static inline _Atomic uint64_t *row_cache_slot(struct row_cache *cache, uint64_t key)
{
    return &cache->entries[(key ^ key >> ROW_CACHE_BITS) % (1 << ROW_CACHE_BITS)];
}

static inline uint64_t row_cache_tag(uint64_t key, uint8_t epoch)
{
    return key >> ROW_CACHE_BITS << 8 | epoch;
}

static inline bool row_cache_get(struct row_cache *cache, uint8_t epoch, uint64_t key,
                                 struct unwind_row *row)
{
    uint64_t entry = atomic_load_explicit(row_cache_slot(cache, key), memory_order_relaxed);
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
    if (fits || row.kind == ROW_ROOT)
        atomic_store_explicit(row_cache_slot(cache, key),
                              row_cache_tag(key, epoch) << ROW_CACHE_RULE_BITS | (fits ? rule : 0),
                              memory_order_relaxed);
}
