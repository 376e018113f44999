/* What is left of the sampled allocations: by stack, by age, and beside the growth of RSS. */
#pragma once

#include "common/profile/call_tree.h"

#define SURVIVOR_AGES 6

/* The upper ends of the classes of age; the last has none. */
extern const uint64_t survivor_age_limits_ns[SURVIVOR_AGES];

struct survivor {
    uint32_t node; /* of `tree` */
    uint64_t allocated_bytes, allocated_count, live_bytes, live_count;
    double variance;                   /* of `live_bytes`, as an estimate */
    uint64_t median_age_ns, oldest_ns; /* the median is that of the bytes */
    uint64_t by_age[SURVIVOR_AGES];    /* live bytes */
};

struct survivors {
    struct call_tree tree;
    struct survivor all;
    ARRAY(struct survivor) stacks; /* those with live bytes, most first */
    bool has_rss;
    int64_t rss_growth_bytes; /* from each process's first reading to its last */
};

/* 0 or -ENOMEM; deinitialize in either case. */
int survivors_init(struct survivors *survivors, const struct profile *profile);
void survivors_deinit(struct survivors *survivors);
