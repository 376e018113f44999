/* A Go thread runs C code on its own stack, and callbacks on the goroutine's again. Whichever of
 * the two it is not on holds callers too. */
#pragma once

#include "daemon/engine/bpf/kernel/stack.h"

#define OTHER_STACK_MAX_BYTES (32 << 10)
#define GO_THREAD_BYTES 4096 /* more than a runtime.m has */
#define LOWEST_ADDRESS (64 << 10)
/* Where releases of Go have the current goroutine in a runtime.m. */
#define CURRENT_FIRST_WORD 22
#define CURRENT_WORDS 4

/* The start of a runtime.g. One of them, the first word of the thread's runtime.m, stands for the
 * thread's own stack. */
struct go_routine {
    uint64_t low, high, unused[4], thread, saved_sp;
};

static __always_inline bool read_pointed(void *to, uint32_t bytes, uint64_t pointer)
{
    return pointer >= LOWEST_ADDRESS && pointer % 8 == 0 && !(pointer >> 48) &&
           bpf_probe_read_user(to, bytes, (const void *)pointer) == 0;
}

static __always_inline void plan_goroutine(uint64_t thread, struct other_stack *other)
{
    uint64_t words[CURRENT_WORDS];
    struct go_routine routine;
    if (!read_pointed(words, sizeof words, thread + CURRENT_FIRST_WORD * sizeof *words))
        return;
#pragma unroll
    for (int i = 0; i < CURRENT_WORDS; i++)
        if (read_pointed(&routine, sizeof routine, words[i]) && routine.thread == thread) {
            *other = (struct other_stack){routine.saved_sp, words[i], routine.high};
            return;
        }
}

/* Leaves `other` zeroed for any other program. */
static __always_inline void plan_other_stack(const struct task_struct *task, uint64_t start_stack,
                                             uint64_t sp, struct other_stack *other)
{
    uint64_t block = thread_pointer(task), current, own, top;
    struct go_routine routine;
    /* Without cgo, the thread pointer leads into the runtime.m. */
    if (!read_pointed(&current, sizeof current, goroutine_variable(block)) ||
        !read_pointed(&routine, sizeof routine, current) || sp < routine.low ||
        sp >= routine.high || block - routine.thread < GO_THREAD_BYTES ||
        !read_pointed(&own, sizeof own, routine.thread))
        return;
    if (current == own) {
        plan_goroutine(routine.thread, other);
        top = other->goroutine_top;
    } else {
        uint64_t thread = routine.thread, goroutine_top = routine.high;
        if (!read_pointed(&routine, sizeof routine, own) || routine.thread != thread)
            return;
        *other = (struct other_stack){routine.saved_sp, current, goroutine_top};
        top = nearer(routine.saved_sp, nearer(routine.saved_sp, -1, start_stack + 16), block);
    }
    uint64_t bytes = top > other->address ? top - other->address : 0;
    if (other->address && bytes < STACK_REACH_BYTES)
        other->bytes = bytes < OTHER_STACK_MAX_BYTES ? bytes : OTHER_STACK_MAX_BYTES;
}
