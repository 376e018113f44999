/* Self and total time by function, or by source line. A stack counts once towards a total,
 * however often the function or line is in it. */
#pragma once

#include "common/profile/call_tree.h"

struct total {
    uint32_t function;     /* the first of its group: see function_groups */
    uint32_t file, line;   /* by line only; the file is a string */
    uint32_t named_caller; /* of an unnamed function: the nearest on its heaviest path, or NONE */
    uint64_t self, total;
};

/* Only what has any time. */
struct totals {
    const struct profile *profile;
    ARRAY(struct total) rows;
    uint64_t whole;
};

enum totals_key {
    TOTALS_BY_FUNCTION,
    TOTALS_BY_NAME,
    TOTALS_BY_LINE,
};

/* The rows come sorted by self time. 0 or -ENOMEM. */
int totals_init(struct totals *totals, const struct profile *profile, enum totals_key key);
void totals_deinit(struct totals *totals);

void totals_sort(struct totals *totals, enum call_order order);
