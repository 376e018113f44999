/* The sampled blocks that are live, and the events that tell of them.
 *
 * A block's address picks a bucket, and it takes any of that one's ways. Places are numbered way
 * by way, so a small heap touches few pages. Only a block's owner frees it, so nobody else acts on
 * its place. A thread takes any ring that is free, for one record. */
#include "daemon/agent/heap.h"

enum {
    BUCKETS = 1 << HEAP_BUCKET_BITS,
    PICKED_UP = 1,
    STACK_ROOM_BYTES = 32 << 10,
};

/* Sets `ring` to HEAP_RING_COUNT if none has room. Otherwise end_event follows. */
static struct heap_event *begin_event(size_t wanted_bytes, uint32_t *ring, size_t *room)
{
    for (*ring = 0; *ring < HEAP_RING_COUNT; ++*ring) {
        if (atomic_exchange(&heap_state.ring_taken[*ring], true))
            continue;
        struct heap_event *event = ring_reserve(&heap_state.shared->rings[*ring].ring, room);
        if (*room >= wanted_bytes)
            return event;
        atomic_store_explicit(&heap_state.ring_taken[*ring], false, memory_order_release);
    }
    return NULL;
}

static void end_event(uint32_t ring, struct heap_event *event, size_t bytes)
{
    ring_commit(&heap_state.shared->rings[ring].ring, &event->header, bytes);
    atomic_store_explicit(&heap_state.ring_taken[ring], false, memory_order_release);
}

uint32_t heap_pick_up(uintptr_t block)
{
    uint32_t bucket = heap_bucket(block);
    for (uint32_t ways = block ? heap_state.ways[bucket] : 0; ways; ways &= ways - 1) {
        uint32_t place = __builtin_ctz(ways) * BUCKETS + bucket;
        if (heap_state.blocks[place] != block || !heap_enter())
            continue;
        uintptr_t expected = block;
        if (atomic_compare_exchange_strong(&heap_state.blocks[place], &expected, PICKED_UP))
            return place;
        heap_leave();
    }
    return HEAP_NOWHERE;
}

static void vacate(uint32_t place, enum heap_event_kind kind)
{
    uint64_t unix_ns = clock_read(heap_state.clock_gettime, CLOCK_REALTIME_COARSE);
    uint64_t serial = atomic_exchange(&heap_state.shared->serials[place], 0);
    heap_state.ways[place % BUCKETS] &= ~(1 << place / BUCKETS);
    heap_state.live_count--;
    uint32_t ring;
    size_t room;
    struct heap_event *event = begin_event(sizeof *event, &ring, &room);
    if (ring == HEAP_RING_COUNT) {
        heap_state.shared->lost_frees++;
        return;
    }
    event->unix_ns = unix_ns;
    event->serial = serial;
    event->kind = kind;
    end_event(ring, event, sizeof *event);
}

void heap_put_down(uint32_t place, uintptr_t block, enum heap_event_kind kind)
{
    heap_state.blocks[place] = block;
    if (!block)
        vacate(place, kind);
    heap_leave();
}

static uint32_t take_place(uintptr_t block)
{
    uint32_t bucket = heap_bucket(block);
    for (uint8_t ways = heap_state.ways[bucket]; ways != UINT8_MAX;) {
        uint32_t way = __builtin_ctz(~ways);
        if (atomic_compare_exchange_weak(&heap_state.ways[bucket], &ways, ways | 1 << way)) {
            heap_state.blocks[way * BUCKETS + bucket] = block;
            heap_state.live_count++;
            return way * BUCKETS + bucket;
        }
    }
    return HEAP_NOWHERE;
}

void heap_add(uintptr_t block, uint64_t size_bytes, uint64_t interval_bytes, uint64_t pc,
              uint64_t sp, uint64_t fp)
{
    uint32_t place = heap_pick_up(block), ring;
    if (place != HEAP_NOWHERE)
        heap_put_down(place, 0, HEAP_REUSED);
    if (!heap_enter())
        return;
    uint64_t unix_ns = clock_read(heap_state.clock_gettime, CLOCK_REALTIME_COARSE);
    size_t room;
    struct heap_event *event = begin_event(STACK_ROOM_BYTES, &ring, &room);
    heap_state.last_ring = ring;
    place = ring < HEAP_RING_COUNT ? take_place(block) : HEAP_NOWHERE;
    if (place != HEAP_NOWHERE) {
        uint64_t serial = ++heap_state.serial;
        heap_state.shared->serials[place] = serial;
        *event = (struct heap_event){.unix_ns = unix_ns,
                                     .serial = serial,
                                     .kind = HEAP_ALLOCATED,
                                     .place = place,
                                     .size_bytes = size_bytes,
                                     .interval_bytes = interval_bytes,
                                     .tid = heap_thread_id()};
        size_t bytes = heap_write_stack((void *)(event + 1), room - sizeof *event, pc, sp, fp);
        end_event(ring, event, sizeof *event + bytes);
    } else {
        if (ring < HEAP_RING_COUNT)
            heap_state.ring_taken[ring] = false;
        heap_state.shared->lost_count++;
        heap_state.shared->lost_bytes += size_bytes > interval_bytes ? size_bytes : interval_bytes;
    }
    heap_leave();
}

void heap_forget_blocks(void)
{
    for (uint32_t bucket = 0; heap_state.live_count && bucket < BUCKETS; bucket++) {
        for (uint32_t ways = heap_state.ways[bucket]; ways; ways &= ways - 1) {
            heap_state.blocks[__builtin_ctz(ways) * BUCKETS + bucket] = 0;
            heap_state.ways[bucket] = 0;
        }
    }
    heap_state.live_count = 0;
}
