#include "daemon/markers/stalls.h"

#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/markers/abi.h"

/* Samples further apart than so many times their weight, and this, have a wait between them. */
#define RUN_SLACK_NS (20 * NS_PER_MS)
enum {
    RUN_SPACING = 4,
    MAX_SIGHTINGS = 4096,
};

void stalls_deinit(struct stalls *stalls)
{
    ARRAY_FREE(&stalls->gaps);
    ARRAY_FREE(&stalls->sightings);
}

/* Joins neighbours, into a quarter as many of about equal weight. The heavier stands for both. */
static void thin_out(struct stalls *stalls)
{
    uint64_t total_ns = 0;
    ARRAY_EACH (each, &stalls->sightings)
        total_ns += each->weight_ns;
    struct stall_sighting *last = stalls->sightings.items;
    for (size_t i = 1; i < stalls->sightings.count; i++) {
        struct stall_sighting next = stalls->sightings.items[i];
        uint64_t sum_ns = last->weight_ns + next.weight_ns;
        if (last->weight_ns > total_ns / (MAX_SIGHTINGS / 4)) {
            *++last = next;
            continue;
        }
        *last = next.weight_ns > last->weight_ns ? next : *last;
        last->weight_ns = sum_ns;
    }
    stalls->sightings.count = last + 1 - stalls->sightings.items;
}

void stalls_see(struct stalls *stalls, struct stall_sighting sighting)
{
    if (stalls->sightings.count == MAX_SIGHTINGS)
        thin_out(stalls);
    if (ARRAY_PUSH(&stalls->sightings, sighting) < 0)
        return;
    /* One that has waited for unwind rows comes late. */
    struct stall_sighting *items = stalls->sightings.items;
    size_t i = stalls->sightings.count - 1;
    for (; i && items[i - 1].time_ns > sighting.time_ns; i--)
        items[i] = items[i - 1];
    items[i] = sighting;
}

void stalls_forget(struct stalls *stalls, uint64_t before_ns)
{
    ARRAY_KEEP(sighting, &stalls->sightings, sighting->time_ns >= before_ns);
}

struct run {
    const struct stall_sighting *first, *end;
    uint64_t weight_ns;
};

static struct run heaviest_run(struct run all)
{
    struct run best = {all.first, all.first}, run = best;
    for (const struct stall_sighting *next = all.first; next < all.end; next++) {
        if (next > run.first &&
            next->time_ns - next[-1].time_ns >
                RUN_SPACING * MAX(next->weight_ns, next[-1].weight_ns) + RUN_SLACK_NS)
            run = (struct run){next};
        run.end = next + 1;
        run.weight_ns += next->weight_ns;
        best = run.weight_ns > best.weight_ns ? run : best;
    }
    return best;
}

static uint32_t commonest_node(struct run run)
{
    struct map weights_us = {0};
    uint32_t best = PROFILE_NONE, best_us = 0;
    for (const struct stall_sighting *each = run.first; each < run.end; each++) {
        uint32_t known_us = map_get(&weights_us, each->node);
        if (known_us == MAP_ABSENT && map_put(&weights_us, each->node, known_us = 0) < 0)
            break;
        uint32_t sum_us = MIN(known_us + each->weight_ns / NS_PER_US + 1, MAP_ABSENT - 1);
        map_set(&weights_us, each->node, sum_us);
        if (sum_us > best_us) {
            best = each->node;
            best_us = sum_us;
        }
    }
    map_deinit(&weights_us);
    return best;
}

bool stalls_judge(const struct stalls *stalls, const struct gap *gap, struct profile_marker *stall)
{
    struct run run = {0};
    ARRAY_EACH (sighting, &stalls->sightings) {
        if (sighting->time_ns >= gap->start_ns && sighting->time_ns <= gap->end_ns)
            run = (struct run){run.first ?: sighting, sighting + 1};
    }
    uint64_t start_ns = gap->start_ns, end_ns = gap->end_ns;
    if (gap->may_be_idle) {
        run = heaviest_run(run);
        /* Any instant of work can draw one sample, and two can be an instant more than a period. */
        if (run.end - run.first < 2 || run.weight_ns - run.first->weight_ns < PROFD_ABI_STALL_NS)
            return false;
        start_ns = run.first->time_ns - MIN(run.first->weight_ns, run.first->time_ns - start_ns);
        end_ns = MIN(end_ns, run.end[-1].time_ns + run.end[-1].weight_ns);
    }
    if (end_ns < start_ns || end_ns - start_ns < PROFD_ABI_STALL_NS)
        return false;
    stall->time_ns = start_ns;
    stall->duration_ns = end_ns - start_ns;
    stall->node = commonest_node(run);
    stall->kind = MARKER_STALL;
    return true;
}
