/* Takes one sample. On a thread's own stack this makes no system call. */
#include <time.h>

#include "common/abi/record.h"
#include ARCH_HEADER(daemon/agent/context)
#include "daemon/agent/readable.h"
#include "daemon/agent/state.h"

enum {
    WORD_BUDGET = 6144, /* frames or copied words for each tick: about 1% of the thread's time */
    MIN_ROOM_BYTES = 4096,
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static struct walk_memory known_stack(const struct slot *slot, uint64_t sp)
{
    struct walk_memory memory = {0};
    memory.reach = reach_by_asking; /* in an initializer, it could become a relocation */
    if (!slot->wary_samples && sp >= slot->stack_low + RED_ZONE_BYTES && sp < slot->stack_high) {
        memory.low = sp - RED_ZONE_BYTES;
        memory.high = slot->stack_high;
    }
    return memory;
}

static struct walk_memory readable_stack(const struct slot *slot, uint64_t sp)
{
    struct walk_memory memory = known_stack(slot, sp);
    if (memory.high || !is_readable(sp))
        return memory;
    memory.low = is_readable(sp - RED_ZONE_BYTES) ? sp - RED_ZONE_BYTES : sp;
    memory.high = readable_end(sp);
    return memory;
}

/* Appends what the daemon needs to finish the walk. Returns the record's size, or 0. */
static __attribute__((noinline)) size_t copy_stack(const struct slot *slot,
                                                   struct sample_record *record, size_t room,
                                                   struct walk_frame frame,
                                                   const ucontext_t *context)
{
    /* All registers are known only at the leaf, so start over there if the stack is small. */
    struct walk_frame leaf = context_frame(context);
    if (frame.sp - leaf.sp < FOREIGN_STACK_COPY_BYTES / 2) {
        frame = leaf;
        record->address_count = 0;
    }
    struct stack_copy *copy = (void *)(record->addresses + record->address_count);
    struct walk_memory stack = readable_stack(slot, frame.sp);
    size_t bytes = smaller(stack.high - stack.low, STACK_COPY_MAX_BYTES) & -8;
    size_t record_bytes = (char *)(copy + 1) - (char *)record + bytes;
    if (record_bytes > room)
        return 0;
    context_registers(context, &copy->registers);
    walk_frame_store(&frame, &copy->registers);
    copy->address = stack.low;
    copy->bytes = bytes;
    copy->interrupted = frame.interrupted;
    copy->capped = bytes == STACK_COPY_MAX_BYTES;
    __builtin_memcpy(copy + 1, (const void *)stack.low, bytes);
    return record_bytes;
}

/* Fills in the stack. Returns the record's size, or 0 if it does not fit. */
static size_t write_stack(const struct slot *slot, struct sample_record *record, size_t room,
                          const ucontext_t *context)
{
    const struct agent_control *control = agent_state.control;
    uint32_t sequence = control->sequence;
    struct walk_frame leaf = context_frame(context);
    struct walk_memory memory = known_stack(slot, leaf.sp);
    struct walk walk = {
        .regions = control->regions,
        .region_count = sequence % 2 ? 0 : control->region_count,
        .memory = &memory,
        .frame = leaf,
        .addresses = record->addresses,
        .capacity = smaller((room - sizeof *record) / 8, STACK_MAX_FRAMES),
        .cache = cache_for(&agent_state.rows, &agent_state.cached_sequence, sequence),
        .epoch = sequence / 2,
    };
    enum walk_end end = walk_run(&walk);
    atomic_thread_fence(memory_order_acquire);
    if (control->sequence != sequence) {
        end = WALK_UNKNOWN_PC;
        walk.frame = leaf;
    }
    record->address_count = walk.count;
    record->end = end;
    if (end == WALK_UNKNOWN_PC || end == WALK_COMPLEX)
        return copy_stack(slot, record, room, walk.frame, context);
    return end == WALK_FULL && walk.count < STACK_MAX_FRAMES ? 0 : sizeof *record + walk.count * 8;
}

static uint64_t read_time(void)
{
    /* The coarse clock needs neither a system call nor the TSC, either of which may be denied,
     * and CPU timers fire on the very tick that advances it. No time namespace shifts it. */
    bool exact = agent_state.control->exact_times;
    return clock_read(agent_state.clock_gettime, exact ? CLOCK_MONOTONIC : CLOCK_REALTIME_COARSE) |
           (exact ? RECORD_EXACT_TIME : 0);
}

__attribute__((hot)) void sample_take(struct slot *slot, uint32_t periods,
                                      const ucontext_t *context)
{
    struct ring *ring = slot->ring;
    periods += slot->carried_periods;
    slot->carried_periods = 0;
    /* The agent's stubs have no unwind data, and last for a few instructions. */
    bool in_agent = (uintptr_t)&agent_lasting - context_frame(context).pc <= AGENT_TEXT_BYTES;
    if (slot->debt >= WORD_BUDGET || in_agent) {
        slot->debt -= in_agent ? 0 : WORD_BUDGET;
        slot->carried_periods = periods;
        ring->deferred_count += !in_agent;
        return;
    }

    size_t room;
    struct sample_record *record = ring_reserve(ring, &room);
    size_t bytes = room < MIN_ROOM_BYTES ? 0 : write_stack(slot, record, room, context);
    slot->wary_samples -= slot->wary_samples > 0;
    if (!bytes) {
        ring->dropped_count++;
        ring->dropped_periods += periods;
        return;
    }
    record->unix_ns = read_time();
    record->periods = periods;
    ring_commit(ring, &record->header, bytes);
    if (bytes / 8 > WORD_BUDGET)
        slot->debt += bytes / 8 - WORD_BUDGET;
}
