/* Rows that were found lately, by run-time address.
 *
 * A handler runs with cold caches, and a table lookup is two dependent misses. Here it is one, and
 * that one can be started early. An entry is a single word, so threads share a cache without locks:
 *
 *   address >> 13 (35 bits) | epoch (8) | CFA offset / 8 (14) | -fp offset / 8 (6) | from fp (1)
 *
 * The slot gives the address's low bits. Whoever changes the regions changes the epoch, and
 * empties the cache. Only the common rules fit; a CFA offset of 0 stands for ROW_ROOT. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/abi/rows.h"

#define ROW_CACHE_BITS 13
#define ROW_CACHE_RULE_BITS 21

struct row_cache {
    _Atomic uint64_t entries[1 << ROW_CACHE_BITS];
};

static inline _Atomic uint64_t *row_cache_slot(struct row_cache *cache, uint64_t address)
{
    return &cache->entries[(address ^ address >> ROW_CACHE_BITS) % (1 << ROW_CACHE_BITS)];
}

static inline uint64_t row_cache_tag(uint64_t address, uint8_t epoch)
{
    return address >> ROW_CACHE_BITS << 8 | epoch;
}

static inline bool row_cache_get(struct row_cache *cache, uint8_t epoch, uint64_t address,
                                 struct unwind_row *row)
{
    uint64_t entry = atomic_load_explicit(row_cache_slot(cache, address), memory_order_relaxed);
    if (!entry || entry >> ROW_CACHE_RULE_BITS != row_cache_tag(address, epoch))
        return false;
    row->cfa_offset = (int32_t)(entry >> 7 & 0x3fff) * 8;
    row->fp_offset = (int16_t)(-8 * (int)(entry >> 1 & 0x3f));
    row->kind = !row->cfa_offset ? ROW_ROOT : entry & 1 ? ROW_FP : ROW_SP;
    return true;
}

static inline void row_cache_put(struct row_cache *cache, uint8_t epoch, uint64_t address,
                                 struct unwind_row row)
{
    uint64_t cfa = (uint32_t)row.cfa_offset, fp = (uint16_t)-row.fp_offset,
             rule = cfa / 8 << 7 | fp / 8 << 1 | (row.kind == ROW_FP);
    bool fits = (row.kind == ROW_SP || row.kind == ROW_FP) && cfa && !(cfa & ~(0x3fff * 8)) &&
                !(fp & ~(0x3f * 8));
    if ((fits || row.kind == ROW_ROOT) && !(address >> 47))
        atomic_store_explicit(row_cache_slot(cache, address),
                              row_cache_tag(address, epoch) << ROW_CACHE_RULE_BITS |
                                  (fits ? rule : 0),
                              memory_order_relaxed);
}
