#pragma once

#include <stdint.h>

/* The processor's own clock, read after all that comes before. */
static inline uint64_t read_ticks(void)
{
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
    return ticks;
}
