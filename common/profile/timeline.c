#include "common/profile/timeline.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/ledger.h"

static int compare_events(const void *left, const void *right)
{
    const struct timeline_event *a = left, *b = right;
    return ORDER(a->time_ns, b->time_ns) ?: ORDER(a->state, b->state) ?: ORDER(a->node, b->node);
}

struct listing {
    struct timeline *timeline;
    const struct profile *profile;
    uint64_t *listed; /* of each node's weight */
    /* What is not listed yet of each node's time in one state and with one set of labels. */
    ARRAY(struct profile_portion) rests;
    struct map rest_index;
};

/* By wall time, each state has nodes of its own, so the key needs none. */
static int gather_portions(struct listing *listing)
{
    const struct profile *profile = listing->profile;
    ARRAY_EACH (portion, &profile->portions) {
        if (!profile_weighs_state(profile, portion->state))
            continue;
        uint32_t row =
            MAP_ROW(&listing->rest_index, map_key(portion->node, portion->labels), &listing->rests,
                    (struct profile_portion){portion->node, portion->labels, portion->state});
        if (row == MAP_ABSENT)
            return -ENOMEM;
        listing->rests.items[row].time_ns += portion->time_ns;
    }
    return 0;
}

static int add_event(struct listing *listing, uint64_t time_ns, struct profile_portion part)
{
    const struct profile_node *node = &listing->profile->nodes.items[part.node];
    uint64_t weight = MIN(part.time_ns, node->self_ns - listing->listed[part.node]);
    if (!weight)
        return 0;
    listing->listed[part.node] += weight;
    if (time_ns != TIMELINE_UNTIMED) {
        time_ns = MIN(time_ns, listing->profile->recording.duration_ns);
        uint32_t row = part.labels || part.state != STATE_RUNNING
                           ? map_get(&listing->rest_index, map_key(part.node, part.labels))
                           : MAP_ABSENT;
        if (row != MAP_ABSENT)
            listing->rests.items[row].time_ns -= MIN(weight, listing->rests.items[row].time_ns);
    }
    return ARRAY_PUSH(
        &listing->timeline->events,
        (struct timeline_event){time_ns, weight, node->thread, part.node, part.labels, part.state});
}

static int add_events(struct listing *listing)
{
    const struct profile *profile = listing->profile;
    int result = gather_portions(listing);
    ARRAY_EACH (sample, &profile->samples)
        result |= add_event(listing, sample->time_ns,
                            (struct profile_portion){sample->node, sample->labels, STATE_RUNNING,
                                                     profile_sample_weight(profile, sample)});
    ARRAY_EACH (wait, &profile->waits)
        if (profile->recording.reweighed && wait->state != STATE_RUNNING)
            result |= add_event(
                listing, wait->time_ns,
                (struct profile_portion){wait->node, wait->labels, wait->state, wait->duration_ns});
    ARRAY_EACH (rest, &listing->rests)
        result |= add_event(listing, TIMELINE_UNTIMED, *rest);
    for (uint32_t i = 0; i < profile->nodes.count; i++)
        result |= add_event(listing, TIMELINE_UNTIMED,
                            (struct profile_portion){i, .time_ns = UINT64_MAX});
    return result;
}

/* Deals the events out to their threads, where they mostly come in the order of time already. */
static int sort_events(struct timeline *timeline, size_t thread_count)
{
    size_t count = timeline->events.count;
    AUTO_FREE size_t *ends = calloc(thread_count + 1, sizeof *ends);
    AUTO_FREE struct timeline_event *dealt = calloc(count + 1, sizeof *dealt);
    if (!ends || !dealt)
        return -ENOMEM;
    ARRAY_EACH (event, &timeline->events)
        ends[event->thread + 1]++;
    for (size_t thread = 1; thread < thread_count; thread++)
        ends[thread] += ends[thread - 1];
    ARRAY_EACH (event, &timeline->events)
        dealt[ends[event->thread]++] = *event;
    for (size_t thread = 0, first = 0; thread < thread_count; first = ends[thread++]) {
        size_t ordered = first + 1;
        while (ordered < ends[thread] && dealt[ordered - 1].time_ns <= dealt[ordered].time_ns)
            ordered++;
        if (ordered < ends[thread])
            qsort(dealt + first, ends[thread] - first, sizeof *dealt, compare_events);
    }
    free(timeline->events.items);
    timeline->events.items = TAKE(dealt);
    timeline->events.capacity = count;
    return 0;
}

int timeline_init(struct timeline *timeline, const struct profile *profile)
{
    *timeline = (struct timeline){0};
    AUTO_FREE uint64_t *listed = calloc(profile->nodes.count + 1, sizeof *listed);
    struct listing listing = {timeline, profile, listed};
    int result = listed ? add_events(&listing) : -ENOMEM;
    ARRAY_FREE(&listing.rests);
    map_deinit(&listing.rest_index);
    result = result ?: sort_events(timeline, profile->threads.count);
    if (result < 0)
        timeline_deinit(timeline);
    return result;
}

void timeline_deinit(struct timeline *timeline)
{
    ARRAY_FREE(&timeline->events);
}

/* From when on every sample is held: 0, unless older ones have left the ring. */
static uint64_t held_since_ns(const struct profile *profile)
{
    if (profile->recording.held_since_ns || profile->recording.unit == UNIT_BYTES)
        return profile->recording.held_since_ns;
    if (profile->recording.mode == MODE_WALL)
        return 0;
    uint64_t first_ns = UINT64_MAX;
    double weight = (double)profile->recording.hidden_ns;
    ARRAY_EACH (sample, &profile->samples) {
        first_ns = MIN(first_ns, sample->time_ns);
        weight += (double)profile_sample_weight(profile, sample);
    }
    bool whole = profile->samples.count >= profile->recording.sample_count ||
                 weight >= (double)ledger_sampled_ns(profile);
    return whole ? 0 : MIN(first_ns, profile->recording.duration_ns);
}

struct time_window timeline_window(const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    uint64_t until_ns = MIN(recording->until_ns ?: UINT64_MAX, recording->duration_ns);
    uint64_t since_ns = held_since_ns(profile);
    return (struct time_window){MIN(MAX(since_ns, recording->since_ns), until_ns), until_ns};
}

struct time_window timeline_event_span(const struct profile *profile,
                                       const struct timeline_event *event)
{
    uint64_t time_ns = event->time_ns;
    uint64_t length_ns = profile->recording.unit == UNIT_NANOSECONDS ? event->weight : 0;
    if (event->state == STATE_RUNNING)
        return (struct time_window){time_ns - MIN(length_ns, time_ns), time_ns};
    return (struct time_window){time_ns, MIN(time_ns + length_ns, profile->recording.duration_ns)};
}
