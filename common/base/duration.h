/* Lengths of time as people write them. Each function moves `text` on past what it has read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DURATION_MAX_NS (UINT64_C(1) << 61) /* 73 years: a few can be added */

/* 500ms, 1.5m, 1h30m or 2 hours, in any letter case. A number with nothing after it is seconds.
 * False, with `text` as it was, if there is none or it is too long. */
bool duration_take(const char **text, uint64_t *ns);

/* One of `marks` and the digits after it, in billionths; 0 if there are none. */
uint64_t duration_take_fraction(const char **text, const char *marks);
