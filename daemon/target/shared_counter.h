/* Counters that only grow, in memory that a target can write anything to. */
#pragma once

#include <stdint.h>

/* How much one has grown since it was `seen`; 0 if that is more than can be true. */
static inline uint64_t shared_counter_step(uint64_t *seen, uint64_t now, uint64_t most)
{
    uint64_t step = now > *seen ? now - *seen : 0;
    *seen = now;
    return step <= most ? step : 0;
}
