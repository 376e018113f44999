/* One event gives an episode for each function that it involves. The best becomes the burst, and
 * claims its events from the others. */
#include "common/profile/bursts.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/profile/burst_sequence.h"

#define NAMELESS_FIT 0.8  /* a function without a name must fit this much better */
#define MIN_COVER 0.6     /* of a burst, for a function to name it */
#define MIN_PACE 1.8      /* times the usual */
#define CLAIMED_SHARE 0.3 /* an episode with more of its hits in a burst is a part of that */
#define NESTED_SHARE 0.25 /* unless it is at most this much of it, and stands out from it too */

struct candidate {
    struct episode episode;
    const struct burst_sequence *sequence;
    const uint32_t *hits; /* of its function */
    uint32_t function, hit_count;
    double threshold;
};

struct finder {
    const struct tracks *tracks;
    struct stack_features features;
    struct burst_sequence sequences[BURST_ORDERS];
    struct persistence persistence; /* within threads */
    ARRAY(struct candidate) candidates;
    const struct candidate **claims; /* for each event, the burst that it is in */
    uint64_t *thread_weights, *node_weights, *function_weights; /* zero between uses */
};

static void finder_deinit(struct finder *finder)
{
    stack_features_deinit(&finder->features);
    for (size_t i = 0; i < BURST_ORDERS; i++)
        burst_sequence_deinit(&finder->sequences[i]);
    ARRAY_FREE(&finder->candidates);
    free(finder->claims);
    free(finder->thread_weights);
    free(finder->node_weights);
    free(finder->function_weights);
}

static const struct timeline_event *event_of(const struct candidate *candidate, uint32_t hit)
{
    return candidate->sequence->events[candidate->hits[hit]];
}

/* Its time in a second of the clock, during the episode or else in all. */
static double pace(const struct finder *finder, const struct candidate *candidate, bool during)
{
    const struct profile *profile = finder->tracks->tree.profile;
    uint32_t first = during ? candidate->episode.first : 0;
    uint32_t last = during ? candidate->episode.last : candidate->hit_count - 1;
    struct time_window window = finder->tracks->window;
    if (during)
        window =
            (struct time_window){timeline_event_span(profile, event_of(candidate, first)).since_ns,
                                 event_of(candidate, last)->time_ns};
    double weight = 0;
    for (uint32_t hit = first; hit <= last; hit++)
        weight += (double)event_of(candidate, hit)->weight;
    return weight / (double)(window.until_ns - window.since_ns + 1);
}

/* Among all threads, a function's share also rises when the others rest, which is no burst of it.
 */
static int add_candidates(struct finder *finder, const struct episode_search *search,
                          struct candidate candidate)
{
    bool together = candidate.sequence == &finder->sequences[BURST_TOGETHER];
    double usual_pace = together && search->found.count ? pace(finder, &candidate, false) : 0;
    ARRAY_EACH (episode, &search->found) {
        candidate.episode = *episode;
        if (!persistence_explains(&finder->persistence, episode, search->threshold) &&
            (!together || pace(finder, &candidate, true) >= MIN_PACE * usual_pace) &&
            ARRAY_PUSH(&finder->candidates, candidate) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int gather(struct finder *finder, enum burst_order order)
{
    const struct tracks *tracks = finder->tracks;
    const struct profile *profile = tracks->tree.profile;
    struct burst_sequence *sequence = &finder->sequences[order];
    if (burst_sequence_init(sequence, tracks, &finder->features, order) < 0)
        return -ENOMEM;
    const size_t *starts = sequence->hit_starts;
    double functions = 0;
    for (size_t i = 0; i < profile->functions.count; i++) {
        functions += starts[i + 1] > starts[i];
        if (order == BURST_BY_THREAD)
            persistence_add(&finder->persistence, sequence->hits + starts[i],
                            (uint32_t)(starts[i + 1] - starts[i]), sequence->count);
    }
    struct episode_search search = {
        sequence->trials,
        sequence->lanes,
        sequence->busy,
        sequence->running,
        (double)(tracks->window.until_ns - tracks->window.since_ns) / NS_PER_S,
        episodes_threshold((double)BURST_ORDERS * sequence->count, functions)};
    int result = 0;
    for (uint32_t i = 0; !result && i < profile->functions.count; i++) {
        struct candidate candidate = {.sequence = sequence,
                                      .hits = sequence->hits + starts[i],
                                      .hit_count = (uint32_t)(starts[i + 1] - starts[i]),
                                      .function = i,
                                      .threshold = search.threshold};
        result = episodes_find(&search, candidate.hits, candidate.hit_count)
                     ?: add_candidates(finder, &search, candidate);
    }
    ARRAY_FREE(&search.found);
    return result;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return ORDER(b->episode.score, a->episode.score) ?: ORDER(a->function, b->function);
}

static const struct candidate **claim_of(const struct finder *finder,
                                         const struct timeline_event *event)
{
    return &finder->claims[event - finder->tracks->timeline.events.items];
}

static bool is_new(const struct finder *finder, const struct candidate *candidate)
{
    const struct episode *episode = &candidate->episode;
    const struct candidate *around = NULL;
    uint64_t weight = 0, claimed = 0;
    for (uint32_t hit = episode->first; hit <= episode->last; hit++) {
        const struct timeline_event *event = event_of(candidate, hit);
        const struct candidate *claim = *claim_of(finder, event);
        weight += event->weight;
        claimed += claim ? event->weight : 0;
        if (claim && (!around || claim->episode.hit_size < around->episode.hit_size))
            around = claim;
    }
    if (weight < BURST_MIN_NS)
        return false;
    if (!around || (double)claimed < CLAIMED_SHARE * (double)weight)
        return true;
    double size = around->episode.hit_size, most = MAX(candidate->hit_count, episode->hit_size);
    return most <= NESTED_SHARE * size &&
           episode_rescore(episode, most / size) >= candidate->threshold;
}

/* The function that has the most of the burst and the least else; of equals, the innermost. */
static uint32_t distinguishing_function(struct finder *finder, const struct candidate *candidate)
{
    const struct episode *episode = &candidate->episode;
    const struct stack_features *features = &finder->features;
    uint64_t *weights = finder->function_weights;
    for (uint32_t hit = episode->first; hit <= episode->last; hit++)
        for (const uint32_t *function =
                 stack_features_of(&finder->features, event_of(candidate, hit));
             *function != PROFILE_NONE; function++)
            weights[*function] += event_of(candidate, hit)->weight;
    double least = MIN_COVER * (double)weights[candidate->function], best_fit = 0;
    uint32_t best = candidate->function;
    for (uint32_t hit = episode->first; hit <= episode->last; hit++) {
        for (const uint32_t *function =
                 stack_features_of(&finder->features, event_of(candidate, hit));
             *function != PROFILE_NONE; function++) {
            double weight = (double)weights[*function];
            bool named =
                finder->tracks->tree.profile->functions.items[*function].kind == FUNCTION_NAMED;
            double fit =
                weight * weight / (double)features->weights[*function] * (named ? 1 : NAMELESS_FIT);
            weights[*function] = 0;
            if (weight >= least &&
                (ORDER(fit, best_fit)
                     ?: ORDER(features->depths[*function], features->depths[best])) > 0)
                best = *function, best_fit = fit;
        }
    }
    return best;
}

static bool has_feature(const struct finder *finder, const struct timeline_event *event,
                        uint32_t wanted)
{
    for (const uint32_t *function = stack_features_of(&finder->features, event);
         *function != PROFILE_NONE; function++)
        if (*function == wanted)
            return true;
    return false;
}

/* Also claims all that its threads did meanwhile. */
static struct burst establish(struct finder *finder, const struct candidate *candidate)
{
    const struct episode *episode = &candidate->episode;
    const struct timeline_event *first = event_of(candidate, episode->first);
    struct burst burst = {{UINT64_MAX, 0},
                          .function = distinguishing_function(finder, candidate),
                          .node = first->node,
                          .thread = first->thread,
                          .score = episode->score};
    uint64_t *threads = finder->thread_weights, *nodes = finder->node_weights;
    for (uint32_t hit = episode->first; hit <= episode->last; hit++) {
        const struct timeline_event *event = event_of(candidate, hit);
        if (!has_feature(finder, event, burst.function))
            continue;
        struct time_window span = timeline_event_span(finder->tracks->tree.profile, event);
        burst.window.since_ns = MIN(burst.window.since_ns, span.since_ns);
        burst.window.until_ns = MAX(burst.window.until_ns, span.until_ns);
        burst.weight += event->weight;
        burst.blocked_weight += event->state == STATE_BLOCKED ? event->weight : 0;
        burst.thread_count += !threads[event->thread];
        threads[event->thread] += event->weight;
        nodes[event->node] += event->weight;
        burst.thread =
            threads[event->thread] > threads[burst.thread] ? event->thread : burst.thread;
        burst.node = nodes[event->node] > nodes[burst.node] ? event->node : burst.node;
    }
    burst.window.since_ns =
        MIN(MAX(burst.window.since_ns, finder->tracks->window.since_ns), burst.window.until_ns);
    uint64_t meanwhile = 0;
    for (uint32_t i = candidate->hits[episode->first]; i <= candidate->hits[episode->last]; i++) {
        const struct timeline_event *event = candidate->sequence->events[i];
        if (!threads[event->thread])
            continue;
        *claim_of(finder, event) = candidate;
        if (event->time_ns >= burst.window.since_ns && event->time_ns <= burst.window.until_ns)
            meanwhile += event->weight;
    }
    burst.share = (double)burst.weight / (double)MAX(meanwhile, burst.weight);
    burst.overall_share = (double)finder->features.weights[burst.function] /
                          (double)finder->tracks->tree.nodes.items->total;
    for (uint32_t hit = episode->first; hit <= episode->last; hit++)
        threads[event_of(candidate, hit)->thread] = nodes[event_of(candidate, hit)->node] = 0;
    return burst;
}

static int compare_bursts(const void *left, const void *right)
{
    const struct burst *a = left, *b = right;
    return ORDER(b->weight, a->weight) ?: ORDER(a->window.since_ns, b->window.since_ns);
}

int bursts_init(struct bursts *bursts, const struct tracks *tracks)
{
    *bursts = (struct bursts){0};
    const struct profile *profile = tracks->tree.profile;
    if (profile->recording.unit != UNIT_NANOSECONDS ||
        !(profile->samples.count + profile->waits.count))
        return 0;
    AUTO(finder_deinit)
    struct finder finder = {
        tracks,
        .claims = calloc(tracks->timeline.events.count + 1, sizeof(const struct candidate *)),
        .thread_weights = calloc(profile->threads.count + 1, sizeof *finder.thread_weights),
        .node_weights = calloc(tracks->tree.nodes.count, sizeof *finder.node_weights),
        .function_weights = calloc(profile->functions.count + 1, sizeof *finder.function_weights),
    };
    if (!finder.claims || !finder.thread_weights || !finder.node_weights ||
        !finder.function_weights ||
        stack_features_init(&finder.features, tracks, BURST_MIN_NS) < 0 ||
        gather(&finder, BURST_BY_THREAD) < 0 || gather(&finder, BURST_TOGETHER) < 0)
        return -ENOMEM;
    ARRAY_SORT(&finder.candidates, compare_candidates);
    ARRAY_EACH (candidate, &finder.candidates)
        if (is_new(&finder, candidate) &&
            ARRAY_PUSH(&bursts->rows, establish(&finder, candidate)) < 0)
            return -ENOMEM;
    ARRAY_SORT(&bursts->rows, compare_bursts);
    return 0;
}

void bursts_deinit(struct bursts *bursts)
{
    ARRAY_FREE(&bursts->rows);
}
