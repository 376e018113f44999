/* The functions that the program calls in place of its allocator's.
 *
 * They end in tail calls, so the allocator sees the program as its caller, and exceptions pass. A
 * sampled call needs the result, so it has a frame here, through which nothing may be thrown. */
#include "daemon/agent/heap.h"

typedef uintptr_t allocator_function(uintptr_t a, uintptr_t b, uintptr_t c);

static inline allocator_function *real(enum heap_function function)
{
    return (allocator_function *)heap_table.entries[function].real;
}

/* A product that overflows makes the call fail, so its value does not matter. */
static inline uint64_t size_of(enum heap_shape shape, uintptr_t a, uintptr_t b, uintptr_t c)
{
    switch (shape) {
    case SHAPE_CALLOC:
        return a * b;
    case SHAPE_MEMALIGN:
    case SHAPE_REALLOC:
        return b;
    case SHAPE_POSIX_MEMALIGN:
        return c;
    case SHAPE_REALLOCARRAY:
        return b * c;
    default:
        return a;
    }
}

/* The allocator is calling itself, for an allocation that has been counted. */
static inline bool is_nested(uintptr_t caller)
{
    return caller - heap_state.settings.inner_start < heap_state.settings.inner_bytes ||
           caller - (uintptr_t)agent_start < AGENT_CODE_BYTES;
}

static __attribute__((noinline)) uintptr_t profd_allocate(uintptr_t a, uintptr_t b, uintptr_t c,
                                                          enum heap_function function)
{
    enum heap_shape shape = heap_shape_of(function);
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    uint64_t size_bytes = size_of(shape, a, b, c), interval_bytes = heap_count(size_bytes);
    if (is_nested(caller))
        interval_bytes = 0;
    uint32_t old = shape >= SHAPE_REALLOC ? heap_pick_up(a) : HEAP_NOWHERE;
    if (!interval_bytes && old == HEAP_NOWHERE)
        return real(function)(a, b, c);

    uintptr_t result = shape == SHAPE_NEW           ? real(HEAP_malloc)(a, 0, 0)
                       : shape == SHAPE_NEW_ALIGNED ? real(HEAP_memalign)(b, a, 0)
                                                    : real(function)(a, b, c);
    if (!result && (shape == SHAPE_NEW || shape == SHAPE_NEW_ALIGNED))
        return real(function)(a, b, c); /* for the new-handler, and the exception */
    if (old != HEAP_NOWHERE) {
        bool shrinks_to_nothing = !b || (shape == SHAPE_REALLOCARRAY && !c);
        heap_put_down(old, result || shrinks_to_nothing ? 0 : a, HEAP_FREED);
    }
    uintptr_t block = shape != SHAPE_POSIX_MEMALIGN ? result : (int)result ? 0 : *(uintptr_t *)a;
    if (block && interval_bytes)
        heap_add(block, size_bytes, interval_bytes, caller, (uintptr_t)__builtin_dwarf_cfa(),
                 *(uintptr_t *)__builtin_frame_address(0));
    return result;
}

static __attribute__((noinline)) uintptr_t profd_release(uintptr_t a, uintptr_t b, uintptr_t c,
                                                         enum heap_function function)
{
    uint32_t place = heap_pick_up(a);
    if (place != HEAP_NOWHERE)
        heap_put_down(place, 0, HEAP_FREED);
    return real(function)(a, b, c);
}

static inline __attribute__((always_inline)) uintptr_t
hook(uintptr_t a, uintptr_t b, uintptr_t c, enum heap_function function, enum heap_shape shape)
{
    if (shape >= SHAPE_REALLOC && __builtin_expect(heap_may_hold(a), 0))
        return shape == SHAPE_FREE ? profd_release(a, b, c, function)
                                   : profd_allocate(a, b, c, function);
    if (shape != SHAPE_FREE) {
        uintptr_t thread = (uintptr_t)__builtin_thread_pointer();
        struct heap_counter *counter = &heap_state.counters[heap_counter_index(thread)];
        uint64_t size_bytes = size_of(shape, a, b, c), left_bytes = counter->left_bytes;
        if (__builtin_expect(counter->thread != thread || size_bytes >= left_bytes, 0))
            return profd_allocate(a, b, c, function);
        counter->left_bytes = left_bytes - size_bytes;
    }
    return real(function)(a, b, c);
}

#define DEFINE_HOOK(name, shape)                                                                   \
    static __attribute__((aligned(CACHE_LINE_BYTES)))                                              \
    uintptr_t profd_##name(uintptr_t a, uintptr_t b, uintptr_t c)                                  \
    {                                                                                              \
        return hook(a, b, c, HEAP_##name, SHAPE_##shape);                                          \
    }
HEAP_FUNCTIONS(DEFINE_HOOK)

void heap_hooks_list(void)
{
#define LIST_HOOK(name, shape) heap_table.entries[HEAP_##name].hook = (uintptr_t)profd_##name;
    HEAP_FUNCTIONS(LIST_HOOK)
    heap_table.magic = HEAP_TABLE_MAGIC;
}
