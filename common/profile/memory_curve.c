#include "common/profile/memory_curve.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

struct reading {
    uint64_t bytes, last_alive_bytes;
};

static int compare_counters(const void *left, const void *right)
{
    const struct profile_counter *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns);
}

int memory_curve_init(struct memory_curve *curve, const struct profile *profile)
{
    *curve = (struct memory_curve){0};
    ARRAY(struct profile_counter) counters = {0};
    AUTO_FREE struct reading *readings =
        calloc(profile->processes.count * COUNTER_KINDS + 1, sizeof *readings);
    if (!readings || ARRAY_RESERVE(&curve->points, profile->counters.count) < 0 ||
        ARRAY_COPY(&counters, &profile->counters) < 0)
        return -ENOMEM;
    ARRAY_SORT(&counters, compare_counters);
    struct memory_point point = {0};
    uint64_t growth[COUNTER_KINDS] = {0};
    ARRAY_EACH (counter, &counters) {
        struct reading *reading = &readings[counter->process * COUNTER_KINDS + counter->kind];
        if (counter->bytes && reading->last_alive_bytes)
            growth[counter->kind] += counter->bytes - reading->last_alive_bytes;
        curve->points.count += !curve->points.count || counter->time_ns != point.time_ns;
        point.time_ns = counter->time_ns;
        point.bytes[counter->kind] += counter->bytes - reading->bytes;
        curve->points.items[curve->points.count - 1] = point;
        *reading = (struct reading){counter->bytes, counter->bytes ?: reading->last_alive_bytes};
    }
    ARRAY_FREE(&counters);
    for (int kind = 0; kind < COUNTER_KINDS; kind++) {
        curve->growth_bytes[kind] = (int64_t)growth[kind];
        ARRAY_EACH (each, &curve->points)
            curve->peak_bytes[kind] = MAX(curve->peak_bytes[kind], each->bytes[kind]);
    }
    return 0;
}

void memory_curve_deinit(struct memory_curve *curve)
{
    ARRAY_FREE(&curve->points);
}
