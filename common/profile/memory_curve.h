/* The memory of all processes together, over time. */
#pragma once

#include "common/profile/profile.h"

#define COUNTER_KINDS (COUNTER_USS + 1)

struct memory_point {
    uint64_t time_ns, bytes[COUNTER_KINDS];
};

struct memory_curve {
    ARRAY(struct memory_point) points; /* in the order of time; each holds until the next */
    uint64_t peak_bytes[COUNTER_KINDS];
    /* From each process's first reading to its last: neither a new process nor an exit counts. */
    int64_t growth_bytes[COUNTER_KINDS];
};

/* 0 or -ENOMEM; deinitialize in either case. */
int memory_curve_init(struct memory_curve *curve, const struct profile *profile);
void memory_curve_deinit(struct memory_curve *curve);
