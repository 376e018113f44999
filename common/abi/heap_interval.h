/* The distance to the next sampled byte. No floating point, since the hooks save no registers. */
#pragma once

#include <stdint.h>

/* Exponentially distributed, and rounded up, so a block of S bytes holds a sampled byte with
 * probability 1 - exp(-S / mean). Successive `seed`s give independent results. */
static inline uint64_t heap_interval_draw(uint64_t seed, uint64_t mean_bytes)
{
    enum {
        FRACTION_BITS = 24
    };
    uint64_t random = seed * 0x9e3779b97f4a7c15U;
    random = (random ^ random >> 30) * 0xbf58476d1ce4e5b9U;
    random = (random ^ random >> 27) * 0x94d049bb133111ebU;
    random = (random ^ random >> 31) | 1;
    /* -log2(random / 2^64): squaring the mantissa yields one bit of its logarithm at a time. */
    int zeros = __builtin_clzll(random);
    uint64_t mantissa = random << zeros >> 32, logarithm = (uint64_t)(zeros + 1) << FRACTION_BITS;
    for (int bit = FRACTION_BITS - 1; bit >= 0; bit--) {
        uint64_t square = mantissa * mantissa, carry = square >> 63;
        logarithm -= carry << bit;
        mantissa = square >> (31 + carry);
    }
    uint64_t natural = logarithm * 0xb17217f8U >> 32; /* times ln 2 */
    return (uint64_t)((__uint128_t)natural * mean_bytes >> FRACTION_BITS) + 1;
}
