/* Counts each thread's bytes down to the next sample. */
#include "common/abi/heap_interval.h"
#include "daemon/agent/heap.h"

enum {
    PROBES = 4,
    IDLE_BYTES = 256 << 10, /* between two looks for a session */
    ROOMY_RINGS = HEAP_RING_COUNT / 2,
    ROOMY_BLOCKS = 32 << 10,
    BLOCKS_PER_DOUBLING = 8 << 10,
    MAX_DOUBLINGS = 20,
};

/* It grows as the rings or the list of blocks fill up. A sample carries the mean that it was drawn
 * from, so estimates become coarser, where dropping samples would make them too low. */
static uint64_t present_interval(void)
{
    uint64_t interval_bytes = heap_state.shared->interval_bytes;
    uint32_t ring = heap_state.last_ring, live = heap_state.live_count;
    uint32_t doublings =
        (ring < ROOMY_RINGS ? 0 : 2 * (ring - ROOMY_RINGS) + 1) +
        (live < ROOMY_BLOCKS ? 0 : (live - ROOMY_BLOCKS) / BLOCKS_PER_DOUBLING + 1);
    return interval_bytes << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
}

static void draw(struct heap_counter *counter)
{
    uint64_t interval_bytes = 0, left_bytes = IDLE_BYTES;
    if (heap_enter()) {
        /* With a mean of 0, as while the hooks go in, every allocation looks again. */
        if (heap_state.control->owner & FUTEX_TID_MASK) {
            interval_bytes = present_interval();
            left_bytes = heap_interval_draw(heap_state.seed++, interval_bytes);
        }
        heap_leave();
    }
    counter->interval_bytes = interval_bytes;
    counter->left_bytes = left_bytes;
}

/* Nothing says when a thread has ended, so one that finds no free counter takes another's. A fresh
 * draw is as good as the rest of an old one. */
static struct heap_counter *own_counter(void)
{
    uintptr_t thread = (uintptr_t)__builtin_thread_pointer();
    uint32_t first = heap_counter_index(thread);
    struct heap_counter *counter = NULL;
    for (uint32_t i = 0; i < PROBES; i++) {
        struct heap_counter *candidate = &heap_state.counters[first ^ i];
        if (candidate->thread == thread)
            return candidate;
        if (!counter && !candidate->thread)
            counter = candidate;
    }
    if (!counter)
        counter = &heap_state.counters[first ^ heap_state.seed++ % PROBES];
    counter->thread = thread;
    draw(counter);
    return counter;
}

uint64_t heap_count(uint64_t size_bytes)
{
    struct heap_counter *counter = own_counter();
    if (size_bytes >= counter->left_bytes && !counter->interval_bytes)
        draw(counter);
    uint64_t left_bytes = counter->left_bytes, interval_bytes = counter->interval_bytes;
    if (size_bytes < left_bytes) {
        counter->left_bytes = left_bytes - size_bytes;
        return 0;
    }
    draw(counter);
    return counter->interval_bytes ? interval_bytes : 0;
}
