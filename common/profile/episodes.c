#include "common/profile/episodes.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#define FALSE_ALARMS 0.001
#define LEAST_TAIL 1.5 /* times that of independent trials: all real code has short runs */
#define MAX_USUAL_SHARE 0.5

/* Episodes are the rhythm of the load once there are this many, and they either come every second
 * or fill this much of the time. */
#define RHYTHM_EPISODES 6
#define RHYTHM_SHARE 0.1

#define RARE_SHARE 0.125
#define PRIOR_RUNS 20 /* single hits, so that the runs of one burst do not set the measure */
#define MAX_STAY 0.5  /* longer runs are a rhythm, which each function shows by itself */

/* Each is far enough from the usual share that a slow drift does not score. */
static const struct alternative {
    double share, max_usual_share;
} alternatives[] = {{0.95, MAX_USUAL_SHARE}, {0.5, RARE_SHARE}, {0.125, RARE_SHARE / 10}};

#define TESTS LENGTH(alternatives)

double episodes_threshold(double trials, double functions)
{
    size_t tests = TESTS;
    return LEAST_TAIL * log((trials + 1) * (functions + 1) * (double)tests / FALSE_ALARMS);
}

void persistence_add(struct persistence *persistence, const uint32_t *hits, uint32_t count,
                     uint32_t trial_count)
{
    double runs = 0, longer_runs = 0;
    for (uint32_t i = 0; count <= RARE_SHARE * trial_count && i < count; i++) {
        bool first = !i || hits[i - 1] + 1 != hits[i];
        runs += first;
        longer_runs += first && i + 1 < count && hits[i] + 1 == hits[i + 1];
    }
    persistence->runs += runs;
    persistence->stay = MAX(persistence->stay, longer_runs / (runs + PRIOR_RUNS));
}

bool persistence_explains(const struct persistence *persistence, const struct episode *episode,
                          double threshold)
{
    double stay = MIN(persistence->stay, MAX_STAY);
    return stay > 0 && (episode->hit_size < 1 + log(FALSE_ALARMS / persistence->runs) / log(stay) ||
                        episode->score * (1 - stay) < threshold);
}

double episode_rescore(const struct episode *episode, double usual_share)
{
    double q = episode->tested_share;
    if (usual_share >= q)
        return 0;
    return episode->hit_size * log(q / usual_share) +
           (episode->size - episode->hit_size) * log((1 - q) / (1 - usual_share));
}

/* An episode ends where its sum is used up, or where the fall is significant in itself. */
static int scan_lane(struct episode_search *search, const uint32_t *hits, uint32_t first,
                     uint32_t end, double p, double q)
{
    double gain = log(q / p), loss = log((1 - q) / (1 - p));
    for (uint32_t at = first; at < end;) {
        struct episode best = {at, at, .opening = gain, .usual_share = p, .tested_share = q};
        double start = search->trials[hits[at]].position, reached = start, sum = 0, hit_size = 0;
        for (; at < end; at++) {
            const struct trial *trial = &search->trials[hits[at]];
            sum += (trial->position - reached) * loss;
            if (sum < 0 || sum < best.score - search->threshold)
                break;
            sum += trial->size * gain;
            hit_size += trial->size;
            reached = trial->position + trial->size;
            if (sum > best.score) {
                best.last = at, best.score = sum;
                best.hit_size = hit_size, best.size = reached - start;
            }
        }
        if (ARRAY_PUSH(&search->found, best) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int compare_episodes(const void *left, const void *right)
{
    const struct episode *a = left, *b = right;
    return ORDER(b->score, a->score);
}

/* With an exponential tail, rank r of m peaks lies near ln(m/r) times the tail's scale. The
 * threshold then applies in that scale, to m peaks in place of all trials. */
static double limit_of_rhythm(const struct episode_search *search, struct episode *episodes,
                              size_t count, double whole)
{
    qsort(episodes, count, sizeof *episodes, compare_episodes);
    double filled = 0, all = (double)count;
    for (size_t rank = 1; rank <= count; rank++) {
        const struct episode *episode = &episodes[rank - 1];
        filled += episode->size;
        if (rank >= RHYTHM_EPISODES &&
            ((double)rank >= search->seconds || filled >= RHYTHM_SHARE * whole)) {
            double scale = (episode->score - episode->opening) / log1p(all / (double)rank);
            return episode->opening +
                   scale * (search->threshold / LEAST_TAIL - log(MAX(search->busy / all, 1)));
        }
    }
    return 0;
}

static void keep_outstanding(struct episode_search *search, size_t from, double whole)
{
    struct episode *episodes = search->found.items;
    size_t end = search->found.count;
    double best = 0, limit = search->threshold;
    for (size_t i = from; i < end; i++)
        best = MAX(best, episodes[i].score);
    if (best >= limit)
        limit = fmax(limit, limit_of_rhythm(search, episodes + from, end - from, whole));
    search->found.count = from;
    for (size_t i = from; i < end && episodes[i].score >= limit; i++)
        search->found.count++;
}

/* Idle time counts only for what fills the busy time, which has no other mix to stand out from. */
static double usual_share(const struct lane *lane, double size, double overall)
{
    double share = MAX(size / lane->busy, overall);
    return share > MAX_USUAL_SHARE ? share * lane->busy / lane->all : share;
}

/* Waiting, too, counts only for what fills the running time. */
static double overall_share(const struct episode_search *search, const uint32_t *hits,
                            uint32_t count)
{
    double sizes[2] = {0};
    for (uint32_t i = 0; i < count; i++)
        sizes[search->trials[hits[i]].blocked] += search->trials[hits[i]].size;
    double running_share = sizes[0] > 0 ? sizes[0] / search->running : 0;
    return MAX((sizes[0] + sizes[1]) / search->busy,
               running_share > MAX_USUAL_SHARE ? 0 : running_share);
}

/* Bounds the score under every alternative and in every lane at once, which settles most functions.
 * `least_share` is at most their usual one. */
static bool may_stand_out(const struct episode_search *search, const uint32_t *hits, uint32_t count,
                          double least_share)
{
    double gains[TESTS], losses[TESTS], sums[TESTS] = {0}, reached = 0, best = 0;
    for (size_t test = 0; test < TESTS; test++) {
        const struct alternative *it = &alternatives[test];
        gains[test] = least_share <= it->max_usual_share ? log(it->share / least_share) : 0;
        losses[test] = log((1 - it->share) / (1 - it->max_usual_share));
    }
    for (uint32_t i = 0; i < count && best < search->threshold; i++) {
        const struct trial *trial = &search->trials[hits[i]];
        for (size_t test = 0; test < TESTS; test++) {
            double left = sums[test] + (trial->position - reached) * losses[test];
            sums[test] = MAX(left, 0) + trial->size * gains[test];
            best = MAX(best, sums[test]);
        }
        reached = trial->position + trial->size;
    }
    return best >= search->threshold;
}

int episodes_find(struct episode_search *search, const uint32_t *hits, uint32_t count)
{
    search->found.count = 0;
    if (!count)
        return 0;
    const struct trial *trials = search->trials;
    double overall = overall_share(search, hits, count);
    if (!may_stand_out(search, hits, count,
                       usual_share(&search->lanes[trials[*hits].lane], 0, overall)))
        return 0;
    for (const struct alternative *test = alternatives; test < alternatives + TESTS; test++) {
        size_t from = search->found.count;
        double whole = 0;
        for (uint32_t first = 0, end = 0; first < count; first = end) {
            uint32_t lane = trials[hits[first]].lane;
            double size = 0;
            for (; end < count && trials[hits[end]].lane == lane; end++)
                size += trials[hits[end]].size;
            double share = usual_share(&search->lanes[lane], size, overall);
            whole += search->lanes[lane].all;
            if (share <= test->max_usual_share &&
                scan_lane(search, hits, first, end, share, test->share) < 0)
                return -ENOMEM;
        }
        keep_outstanding(search, from, whole);
    }
    return 0;
}
