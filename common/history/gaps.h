/* Tells which parts of a range a history does not hold. */
#pragma once

#include "common/base/clock.h"
#include "common/profile/profile.h"

#define GAP_SEAM_NS NS_PER_MS /* windows that are closer than this touch */

struct gap {
    uint64_t start_unix_ns, duration_ns;
};

/* How one service's windows cover time. Zeroed, but for `reached_ns`: where to count from. */
struct holding {
    uint64_t reached_ns;
    uint64_t held_ns;
    uint64_t gap_count, missing_ns;
    struct gap longest[3]; /* first */
};

/* In the order of their starts. A window of no length marks the end of the range. */
void holding_add(struct holding *holding, uint64_t start_unix_ns, uint64_t duration_ns);

/* 0 or -ENOMEM. */
int holding_explain(const struct holding *holding, const char *service, struct profile *profile);
