/* When the parts of a growing file were written, as far as looking at it now and then can tell.
 * Times are of CLOCK_MONOTONIC. A zeroed one has seen nothing. Not thread-safe. */
#pragma once

#include <stdint.h>

#include "common/base/array.h"

struct file_growth {
    ARRAY(struct growth_step {
        uint64_t bytes;
        uint64_t after_ns;   /* the look before, at which the file was shorter */
        uint64_t written_ns; /* its last byte */
    }) steps;
    uint64_t looked_ns;
};

void file_growth_observe(struct file_growth *growth, uint64_t now_ns, uint64_t bytes,
                         uint64_t written_ns);
/* The earliest time at which the file can have reached that size. */
uint64_t file_growth_time(const struct file_growth *growth, uint64_t bytes);

static inline void file_growth_deinit(struct file_growth *growth)
{
    ARRAY_FREE(&growth->steps);
}
