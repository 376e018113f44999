/* What the daemon and the heap hooks know of each other.
 *
 * The hooks have a session and a memfd of their own, beside that of the timers:
 *
 *   agent_control | unwind tables     read-only in the target
 *   heap_shared                       settings, the list of sampled blocks, and the rings */
#pragma once

#include "common/abi/agent_layout.h"
#include "common/abi/record.h"

/* How a function takes its arguments. */
enum heap_shape {
    SHAPE_MALLOC,         /* (size, ...) */
    SHAPE_CALLOC,         /* (count, size) */
    SHAPE_MEMALIGN,       /* (alignment, size) */
    SHAPE_POSIX_MEMALIGN, /* (&block, alignment, size) */
    SHAPE_NEW,            /* (size), and it throws */
    SHAPE_NEW_ALIGNED,    /* (size, alignment), and it throws */
    /* These release the block in their first argument. */
    SHAPE_REALLOC,      /* (block, size, ...) */
    SHAPE_REALLOCARRAY, /* (block, count, size) */
    SHAPE_FREE,         /* (block, ...) */
};

/* Other names for the same code, such as tc_malloc, are found by their address. */
#define HEAP_FUNCTIONS(X)                                                                          \
    X(malloc, MALLOC)                                                                              \
    X(valloc, MALLOC)                                                                              \
    X(pvalloc, MALLOC)                                                                             \
    X(mallocx, MALLOC)                                                                             \
    X(calloc, CALLOC)                                                                              \
    X(memalign, MEMALIGN)                                                                          \
    X(aligned_alloc, MEMALIGN)                                                                     \
    X(posix_memalign, POSIX_MEMALIGN)                                                              \
    X(realloc, REALLOC)                                                                            \
    X(rallocx, REALLOC)                                                                            \
    X(reallocarray, REALLOCARRAY)                                                                  \
    X(free, FREE)                                                                                  \
    X(cfree, FREE)                                                                                 \
    X(free_sized, FREE)                                                                            \
    X(free_aligned_sized, FREE)                                                                    \
    X(dallocx, FREE)                                                                               \
    X(sdallocx, FREE)                                                                              \
    X(tc_free_sized, FREE)                                                                         \
    X(tc_delete_sized, FREE)                                                                       \
    X(tc_deletearray_sized, FREE)                                                                  \
    X(_Znwm, NEW)                                                                                  \
    X(_Znam, NEW)                                                                                  \
    X(_ZnwmSt11align_val_t, NEW_ALIGNED)                                                           \
    X(_ZnamSt11align_val_t, NEW_ALIGNED)                                                           \
    X(_ZnwmRKSt9nothrow_t, MALLOC)                                                                 \
    X(_ZnamRKSt9nothrow_t, MALLOC)                                                                 \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, MALLOC)                                                  \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, MALLOC)                                                  \
    X(_ZdlPv, FREE)                                                                                \
    X(_ZdaPv, FREE)                                                                                \
    X(_ZdlPvm, FREE)                                                                               \
    X(_ZdaPvm, FREE)                                                                               \
    X(_ZdlPvRKSt9nothrow_t, FREE)                                                                  \
    X(_ZdaPvRKSt9nothrow_t, FREE)                                                                  \
    X(_ZdlPvSt11align_val_t, FREE)                                                                 \
    X(_ZdaPvSt11align_val_t, FREE)                                                                 \
    X(_ZdlPvmSt11align_val_t, FREE)                                                                \
    X(_ZdaPvmSt11align_val_t, FREE)                                                                \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, FREE)                                                   \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, FREE)

#define HEAP_AS_INDEX(name, shape) HEAP_##name,
#define HEAP_AS_SHAPE(name, shape) SHAPE_##shape,

enum heap_function {
    HEAP_FUNCTIONS(HEAP_AS_INDEX) HEAP_FUNCTION_COUNT
};

static inline enum heap_shape heap_shape_of(enum heap_function function)
{
    static const uint8_t shapes[] = {HEAP_FUNCTIONS(HEAP_AS_SHAPE)};
    return shapes[function];
}

/* Which function each hook stands for. It has the same layout and HEAP_TABLE_OFFSET in
 * every build, so that one build can take over the slots that another has left. */
#define HEAP_TABLE_MAGIC 0x6b6f6f6870616568 /* "heaphook" */
#define HEAP_TABLE_ENTRIES 64

struct heap_table {
    uint64_t magic;
    struct heap_hook {
        uint64_t real, hook; /* `real` is 0 for one that was never used */
    } entries[HEAP_TABLE_ENTRIES];
};

/* Replaces a word, if it holds `from`. */
struct heap_patch {
    uint64_t address, from, to;
    /* If it is read-only: the pages to make writable for a moment, and what they go back to. */
    uint64_t sealed_start, sealed_bytes;
    int32_t protection;
    /* If its library can be unloaded: that one's link_map, and the l_ld which it must have. */
    uint64_t link_map, dynamic;
};

struct heap_settings {
    uint64_t real[HEAP_FUNCTION_COUNT];
    uint64_t inner_start, inner_bytes; /* code whose calls are a part of another allocation */
    uint64_t debug, loader_lock;       /* the loader's r_debug, and its mutex or 0 */
    uint64_t main_stack_low, main_stack_high;
    int64_t tid_offset; /* of a thread's id from its thread pointer; 0 if unknown */
};

#define HEAP_MAX_PATCHES 2048
#define HEAP_RING_COUNT 16
#define HEAP_BUCKET_BITS 15
#define HEAP_BUCKET_WAYS 8
#define HEAP_PLACES (HEAP_BUCKET_WAYS << HEAP_BUCKET_BITS)

struct heap_shared {
    _Atomic uint64_t interval_bytes;         /* the mean to sample at; 0 for no samples */
    _Atomic uint64_t lost_count, lost_bytes; /* sampled allocations without a record */
    _Atomic uint64_t lost_frees;
    uint64_t blocks_address; /* of the agent's own list: each block's address, by place */
    struct heap_settings settings;
    uint32_t patch_count;
    struct heap_patch patches[HEAP_MAX_PATCHES];
    /* Of the sampled blocks that are live, or 0. This holds whether or not a free has a record. */
    _Atomic uint64_t serials[HEAP_PLACES];
    struct heap_ring {
        _Alignas(64) struct ring ring;
    } rings[HEAP_RING_COUNT];
};

#define HEAP_SHARED_BYTES PAGE_ROUND_UP(sizeof(struct heap_shared))

enum heap_event_kind {
    HEAP_ALLOCATED,
    HEAP_FREED,
    HEAP_REUSED, /* the allocator gave its address out again, so it was freed past the hooks */
};

/* A record in a ring. After HEAP_ALLOCATED comes a sample_record, with the stack. */
struct heap_event {
    struct ring_header header;
    uint64_t unix_ns, serial;
    uint32_t kind, place;
    uint64_t size_bytes, interval_bytes;
    int64_t tid; /* in the target's PID namespace; 0 if unknown */
};
