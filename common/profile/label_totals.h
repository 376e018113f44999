/* The weight of each label. Time that has several counts towards each. */
#pragma once

#include "common/profile/profile.h"

struct label_total {
    uint32_t key, value; /* strings */
    uint64_t weight;
};

/* The heaviest first. */
struct label_totals {
    ARRAY(struct label_total) rows;
};

/* 0 or -ENOMEM; deinitialize in either case. */
int label_totals_init(struct label_totals *totals, const struct profile *profile);
void label_totals_deinit(struct label_totals *totals);
