#include "common/profile/diff.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/profile/ledger.h"
#include "common/profile/merge.h"

#define FALSE_ALARM_RATE 0.05
#define MIN_GATE_SAMPLES 10 /* below that, the normal approximation says little */
#define MIN_FACTOR 1000
#define MIN_FACTOR_STACKS 20 /* of fewer, a common factor may be chance or a writer's habit */
#define LARGE_SHARE 0.75     /* of the stacks; real samples leave many with a count of 1 */
#define MAX_MEAN_SAMPLES 1e5 /* to a stack */

static double value_of(const struct diff_side *side, double weight)
{
    const struct profile_recording *recording = &side->profile->recording;
    return weight / side->per /
           (recording->unit == UNIT_SAMPLES ? (double)recording->period_ns : 1);
}

/* A selection leaves out time without a stack, and may miss a function in a stack that was cut. */
static double part_seen(const struct profile *profile)
{
    double all = (double)profile_weight_before_selection(profile), lost = 0;
    ARRAY_EACH (loss, &profile->losses)
        lost += (double)loss->time_ns;
    return profile->recording.hidden_ns && profile->recording.unit != UNIT_BYTES
               ? fmax(all - lost, 1) / all
               : 1;
}

static uint64_t common_factor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static int compare_weights(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Folded stacks from perf count cycles or nanoseconds, of which a sample is very many. With a fixed
 * period, that shows as a factor of every count. With one that varies, even the rare stacks have
 * large counts, but for perf's first few samples; the median stack is then at least one sample. */
static int examine_counts(struct diff_side *side)
{
    uint64_t factor = 0, period = side->profile->recording.period_ns;
    AUTO_FREE uint64_t *weights = malloc((side->profile->nodes.count + 1) * sizeof *weights);
    if (!weights)
        return -ENOMEM;
    size_t stacks = 0, large = 0;
    ARRAY_EACH (node, &side->profile->nodes) {
        factor = common_factor(node->self_ns, factor);
        large += node->self_ns / period >= MIN_FACTOR;
        weights[stacks] = node->self_ns;
        stacks += node->self_ns > 0;
    }
    if (stacks >= MIN_FACTOR_STACKS && factor / period >= MIN_FACTOR) {
        side->grain = value_of(side, (double)factor);
        return 0;
    }
    side->counts_events =
        (stacks >= MIN_FACTOR_STACKS && (double)large >= LARGE_SHARE * (double)stacks) ||
        (double)profile_weight(side->profile) > MAX_MEAN_SAMPLES * (double)stacks * (double)period;
    if (side->counts_events) {
        qsort(weights, stacks, sizeof *weights, compare_weights);
        uint64_t median = weights[stacks / 2];
        side->grain = fmax(side->grain, value_of(side, (double)median));
    }
    return 0;
}

/* profd samples the heap more rarely than was asked when it must. That shows in the samples: one of
 * a small block has a variance of the mean for each byte. Large blocks have none, and no say. */
static double heap_grain(const struct profile *profile)
{
    double sum = 0, all = 0;
    ARRAY_EACH (allocation, &profile->allocations) {
        if (allocation->freed_ns && profile->recording.weighing == WEIGH_HEAP_LIVE)
            continue;
        double variance = profile_allocation_variance(allocation);
        sum += variance * variance / fmax((double)allocation->weight_bytes, 1);
        all += variance;
    }
    return all > 0 ? sum / all : 0;
}

static struct diff_side side_of(const struct profile *profile, double per)
{
    const struct profile_recording *recording = &profile->recording;
    struct diff_side side = {profile, per};
    /* A timer that cannot keep its rate gives fewer samples, of several periods each. */
    double taken = recording->sample_count && recording->unit == UNIT_NANOSECONDS
                       ? (double)ledger_sampled_ns(profile) / (double)recording->sample_count
                   : recording->unit == UNIT_BYTES ? heap_grain(profile)
                                                   : 0;
    side.grain = value_of(&side, fmax((double)profile_grain(profile), taken));
    side.all = value_of(&side, (double)profile_weight_before_selection(profile));
    side.seen = part_seen(profile);
    return side;
}

static void finish_figure(struct diff_figure *figure, const struct diff_side *sides, double z)
{
    /* A side that saw little may have missed a sample, which matters if its grain is coarse. */
    double variance = 0, share_variance = 0;
    for (int i = 0; i < DIFF_SIDES; i++) {
        double share = sides[i].all > 0 ? figure->values[i] / sides[i].all : 0;
        figure->percents[i] = 100 * share;
        variance += sides[i].grain * fmax(figure->values[i], sides[i].grain);
        if (sides[i].all > 0)
            share_variance += share * fmax(1 - share, 0) * sides[i].grain / sides[i].all;
    }
    figure->margin = z * sqrt(variance);
    figure->percent_margin = 100 * z * sqrt(share_variance);
}

static int add_side(struct diff *diff, int index, struct string_pool *names, struct map *rows)
{
    struct diff_side *side = &diff->sides[index];
    if (side->profile->recording.unit == UNIT_SAMPLES && examine_counts(side) < 0)
        return -ENOMEM;
    AUTO(totals_deinit) struct totals totals;
    if (totals_init(&totals, side->profile, TOTALS_BY_NAME) < 0)
        return -ENOMEM;
    diff->whole.values[index] = value_of(side, (double)totals.whole);
    ARRAY_EACH (total, &totals.rows) {
        const char *name = profile_function_name(side->profile, total->function);
        uint64_t key = map_key(string_pool_intern(names, name),
                               side->profile->functions.items[total->function].kind);
        uint32_t row = MAP_ROW(rows, key, &diff->rows, (struct diff_row){name});
        if (row == MAP_ABSENT)
            return -ENOMEM;
        diff->rows.items[row].side = index;
        diff->rows.items[row].source = *total;
        diff->rows.items[row].self.values[index] = value_of(side, (double)total->self);
        diff->rows.items[row].total.values[index] = value_of(side, (double)total->total);
    }
    return names->failure;
}

int diff_init(struct diff *diff, const struct profile *before, const struct profile *after,
              const double per[DIFF_SIDES], struct error *error)
{
    *diff = (struct diff){{side_of(before, per[DIFF_BEFORE]), side_of(after, per[DIFF_AFTER])}};
    AUTO(string_pool_deinit) struct string_pool names = {0};
    AUTO(map_deinit) struct map rows = {0};
    int result = merge_check(before, after, error) ?: add_side(diff, DIFF_BEFORE, &names, &rows)
                     ?: add_side(diff, DIFF_AFTER, &names, &rows);
    if (result < 0)
        return result;
    /* Bonferroni's correction for two figures a row, by the bound P(|Z| > z) < exp(-z * z / 2). */
    diff->z = sqrt(2 * log(2 * fmax((double)diff->rows.count, 1) / FALSE_ALARM_RATE));
    finish_figure(&diff->whole, diff->sides, Z_95);
    ARRAY_EACH (row, &diff->rows) {
        finish_figure(&row->self, diff->sides, diff->z);
        finish_figure(&row->total, diff->sides, diff->z);
    }
    diff_sort(diff, false);
    return 0;
}

void diff_deinit(struct diff *diff)
{
    ARRAY_FREE(&diff->rows);
}

static int compare_rows(const void *left, const void *right, void *by_total)
{
    const struct diff_row *a = left, *b = right;
    double size_a = fabs(diff_change(*(bool *)by_total ? &a->total : &a->self));
    double size_b = fabs(diff_change(*(bool *)by_total ? &b->total : &b->self));
    return ORDER(size_b, size_a) ?: strcmp(a->name, b->name);
}

void diff_sort(struct diff *diff, bool by_total)
{
    if (diff->rows.count)
        qsort_r(diff->rows.items, diff->rows.count, sizeof *diff->rows.items, compare_rows,
                &by_total);
}

struct diff_gate diff_judge(const struct diff *diff, double limit_percent)
{
    const double *values = diff->whole.values;
    double before = values[DIFF_BEFORE] / diff->sides[DIFF_BEFORE].grain;
    double after = values[DIFF_AFTER] / diff->sides[DIFF_AFTER].grain;
    double ratio = values[DIFF_AFTER] / values[DIFF_BEFORE];
    double spread = exp(Z_95 * sqrt(1 / fmax(before, 1) + 1 / fmax(after, 1)));
    double adjusted = ratio * diff->sides[DIFF_BEFORE].seen / diff->sides[DIFF_AFTER].seen;
    struct diff_gate gate = {DIFF_TOO_FEW_SAMPLES, limit_percent,
                             100 * (fmin(ratio, adjusted) / spread - 1),
                             100 * (fmax(ratio, adjusted) * spread - 1)};
    if (fmax(before, after) < MIN_GATE_SAMPLES)
        return gate;
    if (gate.low_percent > limit_percent)
        gate.verdict = DIFF_REGRESSION;
    else if (gate.high_percent <= limit_percent)
        gate.verdict = DIFF_PASS;
    return gate;
}
