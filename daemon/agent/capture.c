#include "daemon/agent/capture.h"

#include ARCH_HEADER(daemon/agent/context)
#include "common/unwind/trail.h"
#include "daemon/agent/readable.h"

#define FOREIGN_STACK_COPY_BYTES (64 << 10)

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool is_on_own_stack(const struct capture *capture, uint64_t sp)
{
    return sp >= capture->stack_low + RED_ZONE_BYTES && sp < capture->stack_high;
}

/* Appends what the daemon needs to finish the walk. */
static __attribute__((noinline)) size_t copy_stack(const struct capture *capture,
                                                   struct sample_record *record, size_t room,
                                                   struct walk_frame frame)
{
    /* All registers are known only at the leaf, so start over there if the stack is small. */
    if (capture->context && frame.sp - capture->leaf.sp < FOREIGN_STACK_COPY_BYTES / 2) {
        frame = capture->leaf;
        record->address_count = 0;
    }
    struct stack_copy *copy = (void *)(record->addresses + record->address_count);
    size_t head_bytes = (char *)(copy + 1) - (char *)record;
    bool own = is_on_own_stack(capture, frame.sp);
    uint64_t low = frame.sp - (own || is_readable(frame.sp - RED_ZONE_BYTES) ? RED_ZONE_BYTES : 0);
    size_t whole = own ? (capture->stack_high - low) & -8 : FOREIGN_STACK_COPY_BYTES;
    size_t bytes = smaller(whole, STACK_COPY_MAX_BYTES);
    if (head_bytes + bytes > room && !capture->trims)
        return 0;
    bytes = smaller(bytes, (room - head_bytes) & -8);
    *copy = (struct stack_copy){
        .address = low, .interrupted = frame.interrupted, .capped = bytes < whole};
    if (capture->context)
        context_registers(capture->context, &copy->registers);
    walk_frame_store(&frame, &copy->registers);
    if (own)
        __builtin_memcpy(copy + 1, (const void *)low, bytes);
    else
        bytes = readable_copy(copy + 1, low, bytes, frame.sp) & -8;
    copy->bytes = bytes;
    return head_bytes + bytes;
}

/* NULL while there are no regions, or they are being written. */
static struct row_cache *cache_for(struct capture_cache cache, uint32_t sequence)
{
    if (!sequence || sequence % 2)
        return NULL;
    if (*cache.sequence != sequence) {
        __builtin_memset(cache.rows, 0, sizeof *cache.rows);
        *cache.sequence = sequence;
    }
    return cache.rows;
}

__attribute__((hot)) size_t capture_stack(const struct capture *capture,
                                          struct sample_record *record, size_t room)
{
    const struct agent_control *control = capture->control;
    uint32_t sequence = control->sequence;
    struct walk_memory memory = {0};
    memory.reach = reach_by_asking; /* in an initializer, it could become a relocation */
    if (is_on_own_stack(capture, capture->leaf.sp)) {
        memory.low = capture->leaf.sp - RED_ZONE_BYTES;
        memory.high = capture->stack_high;
    }
    struct walk walk = {
        .regions = control->regions,
        .region_count = sequence % 2 ? 0 : control->region_count,
        .memory = &memory,
        .frame = capture->leaf,
        .addresses = record->addresses,
        .count = 0, /* with any field left out, gcc clears all with a slow instruction */
        .capacity =
            smaller((room - sizeof *record - sizeof(struct stack_copy)) / 8, STACK_MAX_FRAMES),
        .cache = cache_for(capture->cache, sequence),
        .epoch = sequence / 2,
        .trail = trail_for(capture->trail, sequence),
    };
    enum walk_end end = walk_run(&walk);
    atomic_thread_fence(memory_order_acquire);
    if (__builtin_expect(control->sequence != sequence, 0)) {
        end = WALK_UNKNOWN_PC;
        walk.frame = capture->leaf;
        walk.count = 0;
    }
    record->address_count = walk.count;
    record->end = end;
    if (end == WALK_UNKNOWN_PC || end == WALK_COMPLEX)
        return copy_stack(capture, record, room, walk.frame);
    return end == WALK_FULL && walk.count < STACK_MAX_FRAMES && !capture->trims
               ? 0
               : sizeof *record + walk.count * 8;
}
