#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/profile/filter_steps.h"
#include "common/profile/heap_rows.h"
#include "common/profile/timeline.h"

static int refuse_range(const struct profile_recording *recording, struct time_window held,
                        struct error *error)
{
    char clocks[2][32] = {""};
    uint64_t ends_ns[2] = {roundup(held.since_ns, NS_PER_MS), held.until_ns};
    for (int i = 0; i < 2; i++) {
        struct tm local = clock_local(recording->start_unix_ns + ends_ns[i]);
        strftime(clocks[i], sizeof clocks[i], "%FT%T", &local);
    }
    return error_set(error, -ERANGE,
                     "that range of time is empty or not held; the samples run from +%.3fs to "
                     "+%.3fs (%s to %s)",
                     (double)ends_ns[0] / NS_PER_S, (double)ends_ns[1] / NS_PER_S, clocks[0],
                     clocks[1]);
}

int filter_resolve_range(const struct filter *filter, const struct profile *profile,
                         struct time_range *range, struct error *error)
{
    const struct profile_recording *recording = &profile->recording;
    if (!profile->samples.count && !profile->waits.count &&
        (recording->imported || recording->sample_count))
        return error_set(error, -ERANGE,
                         "--since and --until need timestamps, and this profile has none");
    int result = moment_resolve_range(&filter->since, &filter->until, recording, range, error);
    if (result < 0)
        return result;
    struct time_window held = timeline_window(profile);
    range->since_ns = MAX(range->since_ns, (int64_t)recording->since_ns);
    if (range->since_ns < (int64_t)held.since_ns || range->since_ns > (int64_t)held.until_ns ||
        range->since_ns >= range->until_ns)
        return refuse_range(recording, held, error);
    return 0;
}

static bool holds(struct time_range range, uint64_t time_ns)
{
    return time_ns >= (uint64_t)range.since_ns && time_ns < (uint64_t)range.until_ns;
}

/* Each row gets a portion or a site of its own; readers add them up. */
static int cut_samples(struct time_range range, struct profile *profile)
{
    AUTO_FREE uint64_t *weights = calloc(profile->nodes.count + 1, sizeof *weights);
    if (!weights)
        return -ENOMEM;
    ARRAY_KEEP(sample, &profile->samples, holds(range, sample->time_ns));
    ARRAY_EACH (sample, &profile->samples) {
        uint64_t room = profile->nodes.items[sample->node].self_ns - weights[sample->node];
        struct profile_portion portion = {sample->node, sample->labels, STATE_RUNNING,
                                          MIN(profile_sample_weight(profile, sample), room)};
        weights[sample->node] += portion.time_ns;
        if (sample->labels && ARRAY_PUSH(&profile->portions, portion) < 0)
            return -ENOMEM;
    }
    for (size_t i = 0; i < profile->nodes.count; i++)
        profile->nodes.items[i].self_ns = weights[i];
    return 0;
}

static int cut_waits(struct time_range range, struct profile *profile)
{
    ARRAY_EACH (wait, &profile->waits) {
        uint64_t end_ns = MIN(wait->time_ns + wait->duration_ns, (uint64_t)range.until_ns);
        wait->time_ns = MAX(wait->time_ns, (uint64_t)range.since_ns);
        wait->duration_ns = end_ns - MIN(end_ns, wait->time_ns);
    }
    ARRAY_KEEP(wait, &profile->waits, wait->duration_ns && wait->state != STATE_RUNNING);
    ARRAY_EACH (wait, &profile->waits)
        if (ARRAY_PUSH(&profile->portions,
                       (struct profile_portion){wait->node, wait->labels, wait->state,
                                                wait->duration_ns}) < 0)
            return -ENOMEM;
    return 0;
}

/* What is live is then what was allocated in the range, and not freed by its end. */
static int cut_allocations(struct time_range range, struct profile *profile)
{
    profile->heap_sites.count = 0;
    ARRAY_KEEP(allocation, &profile->allocations,
               !allocation->age_ns && holds(range, allocation->time_ns));
    ARRAY_EACH (allocation, &profile->allocations) {
        if (allocation->freed_ns >= (uint64_t)range.until_ns)
            allocation->freed_ns = 0;
        if (ARRAY_PUSH(&profile->heap_sites, heap_rows_site(allocation)) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The last reading before the range still holds at its start. */
static int cut_counters(struct time_range range, struct profile *profile)
{
    AUTO(map_deinit) struct map latest = {0};
    struct profile_counter *counters = profile->counters.items;
    for (uint32_t i = 0; i < profile->counters.count; i++) {
        uint64_t key = map_key(counters[i].process, counters[i].kind);
        uint32_t other = map_get(&latest, key);
        if (counters[i].time_ns >= (uint64_t)range.since_ns)
            continue;
        if (other == MAP_ABSENT && map_put(&latest, key, i) < 0)
            return -ENOMEM;
        if (other != MAP_ABSENT && counters[other].time_ns <= counters[i].time_ns)
            map_set(&latest, key, i);
    }
    for (uint32_t i = 0; i < profile->counters.count; i++)
        if (map_get(&latest, map_key(counters[i].process, counters[i].kind)) == i)
            counters[i].time_ns = (uint64_t)range.since_ns;
    ARRAY_KEEP(counter, &profile->counters, holds(range, counter->time_ns));
    return 0;
}

int filter_time(struct time_range range, struct profile *profile)
{
    struct profile_recording *recording = &profile->recording;
    recording->since_ns = MAX(recording->since_ns, (uint64_t)range.since_ns);
    if ((uint64_t)range.until_ns < (recording->until_ns ?: recording->duration_ns))
        recording->until_ns = (uint64_t)range.until_ns;
    ARRAY_KEEP(marker, &profile->markers,
               marker->time_ns < (uint64_t)range.until_ns &&
                   marker->time_ns + marker->duration_ns >= (uint64_t)range.since_ns);
    profile->portions.count = 0;
    return cut_samples(range, profile) ?: cut_waits(range, profile) ?: cut_allocations(range, profile) ?: cut_counters(range, profile);
}
