#pragma once

#define STATE_32_BIT 0x10

struct task_struct___aarch64 {
    struct {
        struct {
            unsigned long tp_value;
        } uw;
    } thread;
} __attribute__((preserve_access_index));

static __always_inline bool is_32_bit(const struct saved_registers *registers)
{
    return registers->state & STATE_32_BIT;
}

static __always_inline uint64_t thread_pointer(const struct task_struct *task)
{
    return ((const struct task_struct___aarch64 *)task)->thread.uw.tp_value;
}

static __always_inline uint64_t goroutine(const struct saved_registers *registers)
{
    return registers->x[28];
}

/* None is looked for: the walker does not follow Go's changes of stack here. */
static __always_inline uint64_t goroutine_variable(uint64_t thread_pointer)
{
    (void)thread_pointer;
    return 0;
}
