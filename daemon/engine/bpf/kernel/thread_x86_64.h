#pragma once

#define USER_32_BIT_CS 0x23

struct task_struct___x86_64 {
    struct {
        unsigned long fsbase;
    } thread;
} __attribute__((preserve_access_index));

static __always_inline bool is_32_bit(const struct saved_registers *registers)
{
    return (uint16_t)registers->cs == USER_32_BIT_CS;
}

static __always_inline uint64_t thread_pointer(const struct task_struct *task)
{
    return ((const struct task_struct___x86_64 *)task)->thread.fsbase;
}

static __always_inline uint64_t goroutine(const struct saved_registers *registers)
{
    return registers->r14;
}

/* Where Go keeps its goroutine while C code runs, if the program has no other thread-local data. */
static __always_inline uint64_t goroutine_variable(uint64_t thread_pointer)
{
    return thread_pointer - 8;
}
