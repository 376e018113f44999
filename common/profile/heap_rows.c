#include "common/profile/heap_rows.h"

struct profile_heap_site heap_rows_site(const struct profile_allocation *allocation)
{
    uint64_t bytes = allocation->weight_bytes, size = allocation->size_bytes ?: 1;
    uint64_t count = (bytes + size / 2) / size;
    bool made = !allocation->age_ns, live = !allocation->freed_ns;
    return (struct profile_heap_site){allocation->node, made * bytes, made * count, live * bytes,
                                      live * count};
}

void heap_rows_forget_live(struct profile *profile)
{
    ARRAY_EACH (site, &profile->heap_sites)
        site->live_bytes = site->live_count = 0;
    ARRAY_KEEP(allocation, &profile->allocations, allocation->freed_ns);
    profile->recording.heap_doubtful_bytes = 0;
}
