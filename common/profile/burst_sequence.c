#include "common/profile/burst_sequence.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

/* A busy machine makes shorter gaps, by running something else. */
#define IDLE_GAP_NS (100 * NS_PER_MS)

/* A sample that came late weighs a few periods, and is still one look at the stack. One that weighs
 * this many usual ones has seen a long system call. */
#define LONG_SAMPLE 12

#define PREFETCH_DISTANCE 8

struct placed {
    uint64_t time_ns;
    const struct timeline_event *event;
};

/* A radix sort, which leaves the events of each thread in their order. */
static int sort_by_time(const struct timeline_event **events, size_t count, uint64_t last_ns)
{
    enum {
        BITS = 11,
        DIGITS = 1 << BITS,
        IGNORED_BITS = 13
    };
    AUTO_FREE struct placed *both = malloc((2 * count + 1) * sizeof *both);
    if (!both)
        return -ENOMEM;
    struct placed *from = both, *to = both + count;
    for (size_t i = 0; i < count; i++)
        from[i] = (struct placed){events[i]->time_ns, events[i]};
    for (int shift = IGNORED_BITS; shift < 64 && last_ns >> shift; shift += BITS) {
        size_t places[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            places[(from[i].time_ns >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[places[(from[i].time_ns >> shift) % DIGITS]++] = from[i];
        struct placed *sorted = to;
        to = from, from = sorted;
    }
    for (size_t i = 0; i < count; i++)
        events[i] = from[i].event;
    return 0;
}

/* Time in the run queue tells of the machine and not of the program. Returns the mean weight of a
 * sample. */
static double choose_events(struct burst_sequence *sequence, const struct tracks *tracks,
                            enum burst_order order)
{
    double weight = (double)tracks->tree.profile->recording.period_ns, samples = 1;
    ARRAY_EACH (event, &tracks->timeline.events) {
        if (event->time_ns == TIMELINE_UNTIMED)
            continue;
        if (event->state == STATE_RUNNING)
            weight += (double)event->weight, samples++;
        if (event->state == STATE_RUNNING ||
            (event->state == STATE_BLOCKED && order == BURST_BY_THREAD))
            sequence->events[sequence->count++] = event;
    }
    return weight / samples;
}

static double idle_size(uint64_t from_ns, uint64_t to_ns, double usual_weight)
{
    return to_ns > from_ns + IDLE_GAP_NS ? (double)(to_ns - from_ns) / usual_weight : 0;
}

static void place_trials(struct burst_sequence *sequence, const struct tracks *tracks,
                         enum burst_order order, double usual_weight)
{
    double position = 0;
    uint64_t reached_ns = tracks->window.since_ns;
    for (uint32_t i = 0; i < sequence->count; i++) {
        const struct timeline_event *event = sequence->events[i];
        float size = (float)((double)event->weight / usual_weight);
        size = event->state == STATE_RUNNING && size < LONG_SAMPLE ? 1 : size;
        uint32_t lane = order == BURST_BY_THREAD ? event->thread : 0;
        if (order == BURST_TOGETHER)
            position += idle_size(reached_ns + event->weight, event->time_ns, usual_weight);
        reached_ns = event->time_ns;
        sequence->trials[i] = (struct trial){position, size, lane, event->state == STATE_BLOCKED};
        sequence->lanes[lane].all = sequence->lanes[lane].busy += size;
        sequence->busy += size;
        sequence->running += event->state == STATE_RUNNING ? size : 0;
        position += size;
    }
    if (order == BURST_TOGETHER)
        sequence->lanes[0].all =
            position + idle_size(reached_ns, tracks->window.until_ns, usual_weight);
}

/* Counts each function's hits in `places`, or with `hits` stores them there. */
static void visit_hits(const struct burst_sequence *sequence, const uint32_t *const *lists,
                       size_t *places, uint32_t *hits)
{
    for (uint32_t i = 0; i < sequence->count; i++) {
        __builtin_prefetch(lists[i + PREFETCH_DISTANCE]);
        for (const uint32_t *function = lists[i]; *function != PROFILE_NONE; function++) {
            size_t place = places[*function]++;
            if (hits)
                hits[place] = i;
        }
    }
}

static int list_hits(struct burst_sequence *sequence, const struct call_tree *tree,
                     const struct stack_features *features)
{
    AUTO_FREE const uint32_t **lists = calloc(sequence->count + PREFETCH_DISTANCE, sizeof *lists);
    size_t count = tree->profile->functions.count, *starts = calloc(count + 2, sizeof *starts);
    sequence->hit_starts = starts;
    if (!starts || !lists)
        return -ENOMEM;
    for (uint32_t i = 0; i < sequence->count; i++)
        lists[i] = stack_features_of(features, sequence->events[i]);
    visit_hits(sequence, lists, starts + 2, NULL);
    for (size_t i = 2; i < count + 2; i++)
        starts[i] += starts[i - 1];
    sequence->hits = malloc((starts[count + 1] + 1) * sizeof *sequence->hits);
    if (!sequence->hits)
        return -ENOMEM;
    visit_hits(sequence, lists, starts + 1, sequence->hits);
    return 0;
}

int burst_sequence_init(struct burst_sequence *sequence, const struct tracks *tracks,
                        const struct stack_features *features, enum burst_order order)
{
    const struct profile *profile = tracks->tree.profile;
    size_t most = profile->samples.count + profile->waits.count + 1;
    *sequence = (struct burst_sequence){
        .events = calloc(most, sizeof(const struct timeline_event *)),
        .trials = calloc(most, sizeof *sequence->trials),
        .lanes = calloc(profile->threads.count + 1, sizeof *sequence->lanes),
    };
    if (!sequence->events || !sequence->trials || !sequence->lanes)
        return -ENOMEM;
    double usual_weight = choose_events(sequence, tracks, order);
    if (order == BURST_TOGETHER &&
        sort_by_time(sequence->events, sequence->count, profile->recording.duration_ns) < 0)
        return -ENOMEM;
    place_trials(sequence, tracks, order, usual_weight);
    return list_hits(sequence, &tracks->tree, features);
}

void burst_sequence_deinit(struct burst_sequence *sequence)
{
    free(sequence->events);
    free(sequence->trials);
    free(sequence->lanes);
    free(sequence->hits);
    free(sequence->hit_starts);
    *sequence = (struct burst_sequence){0};
}
