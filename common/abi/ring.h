/* A lock-free ring of records, from one thread's signal handler to the collector.
 *
 * Positions only grow; a position modulo RING_BYTES is an offset. A record never wraps: the
 * producer starts a new lap instead, and does so whenever the ring is empty, so that a ring that
 * is drained in time stays within its first page, and in the cache. Neither side trusts what it
 * reads here, and no value makes either touch memory outside the ring. Async-signal-safe. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/abi/pages.h"

#define RING_BYTES ((size_t)1 << 20)
#define RING_MAPPING_BYTES (RING_BYTES + PAGE_MAX_BYTES)

struct ring {
    /* Written by the producer. */
    _Atomic uint64_t head;
    _Atomic uint64_t lap_end; /* where the records of the previous lap end */
    _Atomic uint64_t dropped_count, dropped_periods;
    _Atomic uint64_t deferred_count; /* ticks whose weight went to a later sample */
    _Atomic uint64_t late_periods; /* of ticks that came while the thread had the signal blocked */
    _Atomic uint64_t eintr_count;  /* waits that such a tick has ended */
    uint64_t unused;
    /* Written by the consumer, in a cache line of its own. */
    _Atomic uint64_t tail;
    uint64_t unused_too[7];
    char data[RING_BYTES];
};

/* The start of every record. */
struct ring_header {
    uint32_t bytes; /* a multiple of 8, this header included */
    uint32_t seal;  /* tells a record from stale or stray bytes */
};

static inline size_t ring_offset(uint64_t position)
{
    return position & (RING_BYTES - 8);
}

static inline uint64_t ring_next_lap(uint64_t position)
{
    return (position + RING_BYTES - 1) & ~(RING_BYTES - 1);
}

static inline uint32_t ring_seal(uint64_t position, uint32_t bytes)
{
    return (uint32_t)((position + bytes) * 0x9e3779b97f4a7c15U >> 32);
}

/* Where the producer's next record goes, and how many bytes it may have. */
static inline void *ring_reserve(struct ring *ring, size_t *room_bytes)
{
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
    if (tail == atomic_load_explicit(&ring->lap_end, memory_order_relaxed))
        tail = ring_next_lap(tail);
    size_t offset = ring_offset(head);
    uint64_t lap = head - offset;
    if (offset && tail >= lap && (tail == head || tail - lap > RING_BYTES - offset)) {
        atomic_store_explicit(&ring->lap_end, head, memory_order_relaxed);
        if (tail == head)
            tail = lap + RING_BYTES;
        head = lap + RING_BYTES;
        offset = 0;
        atomic_store_explicit(&ring->head, head, memory_order_release);
    }
    size_t unused = tail + RING_BYTES - head;
    *room_bytes = unused < RING_BYTES - offset ? unused : RING_BYTES - offset;
    return ring->data + offset;
}

static inline void ring_commit(struct ring *ring, struct ring_header *record, uint32_t bytes)
{
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    *record = (struct ring_header){bytes, ring_seal(head, bytes)};
    atomic_store_explicit(&ring->head, head + bytes, memory_order_release);
}

/* The consumer's own state. Zeroed for a new ring. */
struct ring_reader {
    uint64_t tail;
    uint64_t damage_count;
};

/* The oldest record, or NULL if there is none. Damage is counted, and what the ring held is lost.
 */
static inline const void *ring_peek(struct ring *ring, struct ring_reader *reader, uint32_t *bytes)
{
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_acquire);
    if (reader->tail != head &&
        reader->tail == atomic_load_explicit(&ring->lap_end, memory_order_relaxed))
        reader->tail = ring_next_lap(reader->tail);
    if (reader->tail == head)
        return NULL;
    size_t offset = ring_offset(reader->tail);
    const volatile struct ring_header *header = (const void *)(ring->data + offset);
    *bytes = header->bytes;
    if (head - reader->tail <= 2 * RING_BYTES && *bytes >= sizeof *header && *bytes % 8 == 0 &&
        *bytes <= RING_BYTES - offset && *bytes <= head - reader->tail &&
        header->seal == ring_seal(reader->tail, *bytes))
        return ring->data + offset;
    reader->damage_count++;
    reader->tail = head;
    atomic_store_explicit(&ring->tail, head, memory_order_release);
    return NULL;
}

/* Gives the record that ring_peek returned back to the producer. */
static inline void ring_consume(struct ring *ring, struct ring_reader *reader, uint32_t bytes)
{
    reader->tail += bytes;
    atomic_store_explicit(&ring->tail, reader->tail, memory_order_release);
}
