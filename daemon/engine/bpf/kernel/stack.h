/* Which part of its memory is a thread's live stack. */
#pragma once

#include "daemon/engine/bpf/kernel/maps.h"
#include ARCH_HEADER(daemon/engine/bpf/kernel/thread)

#define STACK_MAX_BYTES (EVENT_STACK_MAX_PAGES * EVENT_PAGE_BYTES)
#define STACK_REACH_BYTES (1 << 30) /* a top that is further off belongs to another stack */
#define COROUTINE_BYTES (64 << 10)  /* what is copied of a stack whose top is unknown */
#define GOROUTINE_MIN_BYTES 2048

static __always_inline uint64_t nearer(uint64_t sp, uint64_t top, uint64_t other)
{
    return other > sp && other < top ? other : top;
}

/* Go keeps its goroutine in a register, and that begins with the bounds of its stack. */
static __always_inline uint64_t goroutine_top(const struct saved_registers *registers)
{
    struct {
        uint64_t low, high;
    } stack;
    if (bpf_probe_read_user(&stack, sizeof stack, (const void *)goroutine(registers)))
        return 0;
    uint64_t bytes = stack.high - stack.low;
    bool plausible = stack.low <= registers->sp && stack.low % GOROUTINE_MIN_BYTES == 0 &&
                     bytes >= GOROUTINE_MIN_BYTES && !(bytes & (bytes - 1));
    return plausible ? stack.high : 0;
}

/* How much to copy from `*address` on. Sets `*capped` if the stack may go on beyond that. */
static __always_inline uint64_t stack_extent(const struct task_struct *task, uint64_t start_stack,
                                             const struct saved_registers *registers,
                                             uint64_t *address, bool *capped)
{
    uint64_t sp = registers->sp, unknown = sp + STACK_REACH_BYTES;
    /* glibc and musl put a thread's control block on top of its stack. */
    uint64_t top = nearer(sp, nearer(sp, unknown, start_stack + 16), thread_pointer(task));
    if (top - sp > COROUTINE_BYTES / 2)
        top = nearer(sp, top, goroutine_top(registers));
    /* The frames that a handler interrupted are on another stack, which is not copied. */
    *capped = sp - task->sas_ss_sp < task->sas_ss_size;
    if (*capped)
        top = task->sas_ss_sp + task->sas_ss_size;
    *address = sp - RED_ZONE_BYTES;
    uint64_t limit = top == unknown ? COROUTINE_BYTES : STACK_MAX_BYTES;
    if (top - *address <= limit)
        return top - *address;
    *capped = true;
    return limit;
}
