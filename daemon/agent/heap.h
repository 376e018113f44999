/* The heap hooks. Unlike the rest of the agent they are called by the program, on its stacks and
 * with its signals open. On a thread's own stack they make no system call. They never wait. */
#pragma once

#include "common/abi/heap.h"
#include "daemon/agent/state.h"

#pragma GCC visibility push(hidden)

#define HEAP_COUNTER_BITS 10

/* Stands in for a thread-local variable. */
struct heap_counter {
    _Alignas(CACHE_LINE_BYTES) uintptr_t thread; /* its thread pointer */
    uint64_t left_bytes;                         /* up to and including the next sampled one */
    uint64_t interval_bytes;                     /* the mean that was drawn from; 0 while idle */
};

/* All zero in a forked child, whose hooks therefore only pass calls on. */
struct heap_state {
    _Atomic uint8_t ways[1 << HEAP_BUCKET_BITS]; /* of each bucket, a bit for each that is in use */
    struct heap_counter counters[1 << HEAP_COUNTER_BITS];
    _Atomic uintptr_t *blocks; /* by place. Any free may be reading it, so it is never unmapped */
    struct heap_settings settings;
    const struct agent_control *control;
    struct heap_shared *shared;
    int (*clock_gettime)(int, struct timespec *);
    _Atomic uint64_t session;
    uint32_t view_bytes;
    _Atomic uint32_t cached_sequence;
    struct row_cache rows;

    /* Each sample writes to these, so they lie apart from what every call reads. */
    _Atomic uint64_t serial, seed;
    _Atomic uint32_t users; /* threads that may touch the shared mappings */
    _Atomic uint32_t live_count, last_ring;
    _Atomic bool ring_taken[HEAP_RING_COUNT];
    _Atomic bool changing;
};

_Static_assert(sizeof(struct heap_state) <= AGENT_HEAP_STATE_BYTES, "it has outgrown its place");
_Static_assert(sizeof(struct agent_lasting) <= HEAP_TABLE_OFFSET, "it reaches the hooks' table");
_Static_assert(HEAP_FUNCTION_COUNT <= HEAP_TABLE_ENTRIES, "the hooks have outgrown their table");

extern struct heap_state heap_state;
extern struct heap_table heap_table;

/* Every call pays for these two, so their factors are small enough to fit in an instruction. */
static inline uint32_t heap_counter_index(uintptr_t thread)
{
    return (uint32_t)thread * 0x9e3779b9U >> (32 - HEAP_COUNTER_BITS);
}

/* Blocks that are neighbours have buckets in one cache line, so a free seldom misses the cache.
 * The factor is the golden part of the bytes that the buckets span. */
static inline uint32_t heap_bucket(uintptr_t block)
{
    return (((uint32_t)(block >> 16) * 324027 + (uint32_t)block) >> 4) % (1 << HEAP_BUCKET_BITS);
}

/* False for nearly every block that is not sampled. */
static inline bool heap_may_hold(uintptr_t block)
{
    return atomic_load_explicit(&heap_state.ways[heap_bucket(block)], memory_order_relaxed);
}

static inline void heap_leave(void)
{
    heap_state.users--;
}

/* Whether there is a session. If so, its mappings stay until heap_leave. */
static inline bool heap_enter(void)
{
    if (!heap_state.session)
        return false;
    heap_state.users++; /* whoever ends the session first says so, and then looks at this */
    if (heap_state.session)
        return true;
    heap_leave();
    return false;
}

/* heap_hooks.c */
void heap_hooks_list(void);

/* heap_counter.c: counts an allocation, and returns the mean that it is sampled at, or 0 */
uint64_t heap_count(uint64_t size_bytes);

/* heap_blocks.c: the sampled blocks that are live */
#define HEAP_NOWHERE UINT32_MAX
/* Hides a block from lookups, before the allocator can give its address to another thread. Unless
 * that returns HEAP_NOWHERE, heap_put_down follows. */
uint32_t heap_pick_up(uintptr_t block);
/* `block` is 0 if it has been released. */
void heap_put_down(uint32_t place, uintptr_t block, enum heap_event_kind kind);
/* The last three are the registers of the function that allocates, as of its call's return. */
void heap_add(uintptr_t block, uint64_t size_bytes, uint64_t interval_bytes, uint64_t pc,
              uint64_t sp, uint64_t fp);
void heap_forget_blocks(void);

/* heap_stack.c */
int32_t heap_thread_id(void);
/* Returns the record's size, at most `room`. */
size_t heap_write_stack(struct sample_record *record, size_t room, uint64_t pc, uint64_t sp,
                        uint64_t fp);

/* heap_patch.c */
void heap_apply_patches(void);

#pragma GCC visibility pop
