/* Finds where a function may have been called from, for a blocked thread whose return address is in
 * a link register, which procfs does not show. Addresses are the process's. */
#pragma once

#include "common/base/map.h"
#include "daemon/recording/process.h"

#define LOST_LINK_MAX 64

struct lost_links {
    uint32_t count;
    bool indirect; /* they lie in any functions, and not only in the one that was called */
    uint64_t addresses[LOST_LINK_MAX];
};

/* What has been found so far. Zeroed to begin with. */
struct lost_link_finder {
    ARRAY(struct lost_links) found;
    struct map index;
};

void lost_link_finder_deinit(struct lost_link_finder *finder);

/* The return addresses of calls that lead to `pc` with no further call, from a function that would
 * return to `outer`. Valid until the next use of the finder. NULL if `outer` follows no call. */
const struct lost_links *lost_link_find(struct lost_link_finder *finder,
                                        const struct process *process, uint64_t pc, uint64_t outer);

bool lost_link_same_function(const struct process *process, uint64_t a, uint64_t b);
