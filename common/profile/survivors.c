#include "common/profile/survivors.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/profile/memory_curve.h"

#define TWO_READINGS_NS (500 * NS_PER_MS) /* by then RSS has been read twice */

const uint64_t survivor_age_limits_ns[SURVIVOR_AGES] = {
    NS_PER_S, 10 * NS_PER_S, 60 * NS_PER_S, 600 * NS_PER_S, 3600 * NS_PER_S, UINT64_MAX};

static void add_site(struct survivor *survivor, const struct profile_heap_site *site)
{
    survivor->allocated_bytes += site->allocated_bytes;
    survivor->allocated_count += site->allocated_count;
    survivor->live_bytes += site->live_bytes;
    survivor->live_count += site->live_count;
}

/* Oldest first. */
static void add_allocation(struct survivor *survivor, const struct profile_allocation *allocation,
                           uint64_t age_ns)
{
    uint64_t weight = allocation->weight_bytes, older = 0;
    size_t class = 0;
    for (size_t i = 0; i < SURVIVOR_AGES; i++) {
        older += survivor->by_age[i];
        class += age_ns >= survivor_age_limits_ns[i];
    }
    if (older <= survivor->live_bytes / 2)
        survivor->median_age_ns = age_ns;
    survivor->oldest_ns = MAX(survivor->oldest_ns, age_ns);
    survivor->by_age[class] += weight;
    survivor->variance += profile_allocation_variance(allocation);
}

static int compare_times(const void *left, const void *right)
{
    const struct profile_allocation *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(b->age_ns, a->age_ns);
}

static int compare_stacks(const void *left, const void *right)
{
    const struct survivor *a = left, *b = right;
    return ORDER(b->live_bytes, a->live_bytes) ?: ORDER(a->node, b->node);
}

static int add_ages(struct survivors *survivors, const struct map *rows)
{
    const struct profile *profile = survivors->tree.profile;
    uint64_t end_ns = profile->recording.until_ns ?: profile->recording.duration_ns;
    ARRAY(struct profile_allocation) live = {0};
    if (ARRAY_COPY(&live, &profile->allocations) < 0)
        return -ENOMEM;
    ARRAY_KEEP(allocation, &live, !allocation->freed_ns);
    ARRAY_SORT(&live, compare_times);
    ARRAY_EACH (allocation, &live) {
        uint64_t age_ns = end_ns - MIN(end_ns, allocation->time_ns) + allocation->age_ns;
        uint32_t row = map_get(rows, survivors->tree.node_map[allocation->node]);
        if (row == MAP_ABSENT)
            continue;
        add_allocation(&survivors->stacks.items[row], allocation, age_ns);
        add_allocation(&survivors->all, allocation, age_ns);
    }
    ARRAY_FREE(&live);
    return 0;
}

static int add_rss(struct survivors *survivors, const struct profile *profile)
{
    AUTO(memory_curve_deinit) struct memory_curve memory;
    if (memory_curve_init(&memory, profile) < 0)
        return -ENOMEM;
    /* Only changes are stored, so a single reading looks like a steady size. */
    survivors->has_rss =
        memory.growth_bytes[COUNTER_RSS] ||
        (memory.peak_bytes[COUNTER_RSS] && profile->recording.duration_ns >= TWO_READINGS_NS);
    survivors->rss_growth_bytes = memory.growth_bytes[COUNTER_RSS];
    return 0;
}

int survivors_init(struct survivors *survivors, const struct profile *profile)
{
    *survivors = (struct survivors){0};
    AUTO(map_deinit) struct map rows = {0};
    if (call_tree_init(&survivors->tree, profile, (struct call_tree_options){.keep_map = true}) < 0)
        return -ENOMEM;
    ARRAY_EACH (site, &profile->heap_sites) {
        uint32_t node = survivors->tree.node_map[site->node];
        uint32_t row = MAP_ROW(&rows, node, &survivors->stacks, (struct survivor){node});
        if (row == MAP_ABSENT)
            return -ENOMEM;
        add_site(&survivors->stacks.items[row], site);
        add_site(&survivors->all, site);
    }
    if (add_ages(survivors, &rows) < 0)
        return -ENOMEM;
    ARRAY_KEEP(stack, &survivors->stacks, stack->live_bytes);
    ARRAY_SORT(&survivors->stacks, compare_stacks);
    return add_rss(survivors, profile);
}

void survivors_deinit(struct survivors *survivors)
{
    call_tree_deinit(&survivors->tree);
    ARRAY_FREE(&survivors->stacks);
}
