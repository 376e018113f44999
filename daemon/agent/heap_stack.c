/* The thread and the stack of a sampled allocation. A hook may run on a thread that the daemon has
 * never seen, so both come from the C library's record of the thread. */
#include "daemon/agent/heap.h"
#include "daemon/agent/readable.h"

enum {
    STACK_TOP_MAX_BYTES = 1 << 20, /* from that record to the end of the stack's block */
    STACK_MAX_BITS = 36,
};

static uintptr_t id_address(void)
{
    return (uintptr_t)__builtin_thread_pointer() + heap_state.settings.tid_offset;
}

int32_t heap_thread_id(void)
{
    return heap_state.settings.tid_offset ? *(const int32_t *)id_address() : 0;
}

/* Where the stack that holds `sp` ends, or 0 if it is not the thread's own. glibc and musl keep the
 * record on top of the stack, and in it, after the id, the start and the size of the whole. */
static uint64_t own_stack_end(uint64_t sp)
{
    const struct heap_settings *settings = &heap_state.settings;
    if (sp >= settings->main_stack_low && sp < settings->main_stack_high)
        return settings->main_stack_high;
    uintptr_t top = id_address() & -8;
    if (!settings->tid_offset || sp >= top)
        return 0;
    for (const uint64_t *word = (const void *)top; (uintptr_t)(word + 1) % PAGE_MIN_BYTES; word++)
        if (word[0] <= sp && (word[0] | word[1]) % PAGE_MIN_BYTES == 0 &&
            !(word[1] >> STACK_MAX_BITS) && word[0] + word[1] - top < STACK_TOP_MAX_BYTES)
            return top;
    return 0;
}

static size_t append_copy(struct sample_record *record, size_t room, const struct walk_frame *frame)
{
    struct stack_copy *copy = (void *)(record->addresses + record->address_count);
    size_t head_bytes = (char *)(copy + 1) - (char *)record;
    /* Past the end of a coroutine's stack lies memory that another thread may unmap at any time. */
    uint64_t end = own_stack_end(frame->sp);
    if (!end)
        end = is_readable(frame->sp) ? (frame->sp | (PAGE_MIN_BYTES - 1)) + 1 : frame->sp;
    size_t whole = (end - frame->sp) & -8, limit = (room - head_bytes) & -8;
    limit = limit < STACK_COPY_MAX_BYTES ? limit : STACK_COPY_MAX_BYTES;
    *copy = (struct stack_copy){.address = frame->sp,
                                .bytes = whole < limit ? whole : limit,
                                .interrupted = frame->interrupted,
                                .capped = whole > limit};
    walk_frame_store(frame, &copy->registers);
    __builtin_memcpy(copy + 1, (const void *)frame->sp, copy->bytes);
    return head_bytes + copy->bytes;
}

size_t heap_write_stack(struct sample_record *record, size_t room, uint64_t pc, uint64_t sp,
                        uint64_t fp)
{
    const struct agent_control *control = heap_state.control;
    uint32_t sequence = control->sequence;
    size_t capacity = (room - sizeof *record - sizeof(struct stack_copy)) / 8;
    struct walk_memory memory = {.low = sp, .high = own_stack_end(sp)};
    memory.reach = reach_by_asking;
    struct walk walk = {
        .regions = control->regions,
        .region_count = sequence % 2 ? 0 : control->region_count,
        .memory = &memory,
        .frame = {.pc = pc, .sp = sp, .fp = fp},
        .addresses = record->addresses,
        .capacity = capacity < STACK_MAX_FRAMES ? capacity : STACK_MAX_FRAMES,
        .cache = cache_for(&heap_state.rows, &heap_state.cached_sequence, sequence),
        .epoch = sequence / 2,
    };
    enum walk_end end = walk_run(&walk);
    atomic_thread_fence(memory_order_acquire);
    if (control->sequence != sequence) {
        end = WALK_UNKNOWN_PC;
        walk.frame = (struct walk_frame){.pc = pc, .sp = sp, .fp = fp};
        walk.count = 0;
    }
    *record = (struct sample_record){.periods = 1, .address_count = walk.count, .end = end};
    return end == WALK_UNKNOWN_PC || end == WALK_COMPLEX ? append_copy(record, room, &walk.frame)
                                                         : sizeof *record + walk.count * 8;
}
