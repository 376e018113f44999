/* Numbers as text, where there are so many that printf would take most of the time. */
#pragma once

#include <stdint.h>

#define DECIMAL_MAX_DIGITS 20

/* Writes the digits so that they end just before `end`, and returns the first. */
static inline char *decimal_before(char *end, uint64_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}
