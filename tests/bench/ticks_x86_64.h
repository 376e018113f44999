#pragma once

#include <stdint.h>
#include <x86intrin.h>

/* The processor's own clock, read after all that comes before. */
static inline uint64_t read_ticks(void)
{
    unsigned cpu;
    return __rdtscp(&cpu);
}
