/* The thread and the stack of a sampled allocation. A hook may run on a thread that the daemon has
 * never seen, so both come from the C library's record of the thread. */
#include "daemon/agent/capture.h"
#include "daemon/agent/heap.h"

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

size_t heap_write_stack(struct sample_record *record, size_t room, uint64_t pc, uint64_t sp,
                        uint64_t fp)
{
    /* The hook's own frames lie below `sp`. */
    struct capture capture = {heap_state.control,
                              {&heap_state.cached_sequence, &heap_state.rows},
                              {.pc = pc, .sp = sp, .fp = fp},
                              .stack_low = sp - RED_ZONE_BYTES,
                              .stack_high = own_stack_end(sp),
                              .trims = true};
    *record = (struct sample_record){.periods = 1};
    return capture_stack(&capture, record, room);
}
