#include "common/profile/timeline.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

static int compare_events(const void *left, const void *right)
{
    const struct timeline_event *a = left, *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

static int add_event(struct timeline *timeline, const struct profile *profile, uint32_t node,
                     uint64_t time_ns, uint64_t weight)
{
    struct timeline_event event = {time_ns, weight, profile->nodes.items[node].thread, node};
    return weight ? ARRAY_PUSH(&timeline->events, event) : 0;
}

int timeline_init(struct timeline *timeline, const struct profile *profile)
{
    *timeline = (struct timeline){0};
    const struct profile_node *nodes = profile->nodes.items;
    AUTO_FREE uint64_t *timed = calloc(profile->nodes.count + 1, sizeof *timed);
    int result = timed ? 0 : -ENOMEM;
    for (size_t i = 0; !result && i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        uint64_t weight = MIN(profile_sample_weight(profile, sample),
                              nodes[sample->node].self_ns - timed[sample->node]);
        timed[sample->node] += weight;
        result = add_event(timeline, profile, sample->node,
                           MIN(sample->time_ns, profile->recording.duration_ns), weight);
    }
    for (uint32_t i = 0; !result && i < profile->nodes.count; i++)
        result = add_event(timeline, profile, i, TIMELINE_UNTIMED, nodes[i].self_ns - timed[i]);
    if (result < 0)
        timeline_deinit(timeline);
    else if (timeline->events.count && (profile->samples.count || profile->threads.count > 1))
        qsort(timeline->events.items, timeline->events.count, sizeof *timeline->events.items,
              compare_events);
    return result;
}

void timeline_deinit(struct timeline *timeline)
{
    ARRAY_FREE(&timeline->events);
}
