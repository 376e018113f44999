#include "common/history/trim.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/filter_steps.h"
#include "common/profile/heap_rows.h"
#include "common/profile/ledger.h"
#include "common/profile/snapshot_schema.h"

/* Of one thread. */
struct sums {
    uint64_t all_ns, truncated_ns;
};

struct trimming {
    struct profile *profile;
    uint64_t since_ns, until_ns;
    struct sums *before, *after;
    uint64_t *spread_ns; /* by node: the time that has no timestamps */
};

static uint64_t scale(uint64_t value, uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((__uint128_t)value * MIN(part, whole) / whole) : 0;
}

/* Of what is spread over the time up to `end_ns`. The parts add up to exactly the whole. */
static uint64_t share_before(const struct trimming *trimming, uint64_t value, uint64_t end_ns)
{
    return scale(value, trimming->until_ns, end_ns) - scale(value, trimming->since_ns, end_ns);
}

static uint64_t share_by_time(const struct trimming *trimming, uint64_t value)
{
    return share_before(trimming, value, trimming->profile->recording.duration_ns);
}

static bool is_unsampled(const struct profile *profile, const struct profile_node *node)
{
    return node->parent == PROFILE_NONE &&
           profile_is_unsampled(profile, profile->frames.items[node->frame].function);
}

static void sum_threads(struct profile *profile, struct sums *sums)
{
    profile_sum_totals(profile);
    ARRAY_EACH (node, &profile->nodes) {
        if (node->parent != PROFILE_NONE)
            continue;
        uint32_t function = profile->frames.items[node->frame].function;
        sums[node->thread].all_ns += node->total_ns;
        if (!strcmp(profile_function_name(profile, function), PROFILE_TRUNCATED))
            sums[node->thread].truncated_ns += node->total_ns;
    }
}

static void find_spread(struct trimming *trimming)
{
    const struct profile *profile = trimming->profile;
    for (size_t i = 0; i < profile->nodes.count; i++)
        trimming->spread_ns[i] = profile->nodes.items[i].self_ns;
    ARRAY_EACH (sample, &profile->samples) {
        uint64_t *rest_ns = &trimming->spread_ns[sample->node];
        *rest_ns -= MIN(*rest_ns, profile_sample_weight(profile, sample));
    }
}

static void trim_ledger(struct trimming *trimming)
{
    struct profile *profile = trimming->profile;
    const struct sums *before = trimming->before, *after = trimming->after;
    for (size_t i = 0; i < profile->threads.count; i++) {
        struct profile_thread *thread = &profile->threads.items[i];
        thread->kernel_ns = before[i].all_ns
                                ? scale(thread->kernel_ns, after[i].all_ns, before[i].all_ns)
                                : share_by_time(trimming, thread->kernel_ns);
        thread->heartbeat_count = share_by_time(trimming, thread->heartbeat_count);
    }
    ARRAY_EACH (loss, &profile->losses) {
        uint64_t part_ns = after[loss->thread].truncated_ns;
        uint64_t whole_ns = before[loss->thread].truncated_ns;
        bool timed = loss->kind == LOSS_TRUNCATED;
        loss->count =
            timed ? scale(loss->count, part_ns, whole_ns) : share_by_time(trimming, loss->count);
        loss->time_ns = timed ? scale(loss->time_ns, part_ns, whole_ns)
                              : share_by_time(trimming, loss->time_ns);
    }
    profile->recording.children_ns = share_by_time(trimming, profile->recording.children_ns);
    profile->recording.queued_ns = share_by_time(trimming, profile->recording.queued_ns);
}

/* Unlike in a selection, all that is live at the end stays, however old. */
static int trim_heap(const struct trimming *trimming, struct profile *heap)
{
    ARRAY_KEEP(allocation, &heap->allocations,
               allocation->time_ns < trimming->until_ns &&
                   (!allocation->freed_ns || allocation->freed_ns > trimming->since_ns));
    ARRAY_EACH (allocation, &heap->allocations) {
        if (allocation->freed_ns > trimming->until_ns)
            allocation->freed_ns = 0;
        allocation->freed_ns -= allocation->freed_ns ? trimming->since_ns : 0;
        allocation->age_ns += trimming->since_ns - MIN(trimming->since_ns, allocation->time_ns);
        if (ARRAY_PUSH(&heap->heap_sites, heap_rows_site(allocation)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int trim_rows(const struct trimming *trimming)
{
    struct profile *profile = trimming->profile;
    struct profile heap = {.allocations = profile->allocations};
    profile->allocations = (__typeof__(profile->allocations)){0};
    struct time_range range = {(int64_t)trimming->since_ns, (int64_t)trimming->until_ns};
    int result = filter_time(range, profile) ?: trim_heap(trimming, &heap);
    ARRAY_FREE(&profile->heap_sites);
    profile->allocations = heap.allocations;
    profile->heap_sites = heap.heap_sites;
    return result;
}

static void move_start(const struct trimming *trimming)
{
    struct profile *profile = trimming->profile;
    uint64_t since_ns = trimming->since_ns;
    ARRAY_EACH (marker, &profile->markers)
        marker->duration_ns -= since_ns - MIN(since_ns, marker->time_ns);
    for (const struct table *table = snapshot_tables; table < snapshot_tables + TABLE_COUNT;
         table++) {
        const struct table_rows *rows = snapshot_rows(profile, table);
        for (size_t i = 0; table->timed && i < rows->count; i++) {
            uint64_t *time_ns = (uint64_t *)(rows->items + i * table->row_bytes);
            *time_ns -= MIN(*time_ns, since_ns);
        }
    }
    ARRAY_EACH (thread, &profile->threads) {
        thread->start_ns = MIN(thread->start_ns, trimming->until_ns);
        thread->start_ns -= MIN(thread->start_ns, since_ns);
        thread->exit_ns = !thread->exit_ns || thread->exit_ns > trimming->until_ns
                              ? 0
                              : MAX(thread->exit_ns, since_ns + 1) - since_ns;
    }
    struct profile_recording *recording = &profile->recording;
    recording->running &= trimming->until_ns == recording->duration_ns;
    recording->start_unix_ns += since_ns;
    recording->duration_ns = trimming->until_ns - since_ns;
    recording->held_since_ns -= MIN(recording->held_since_ns, since_ns);
    recording->since_ns = recording->until_ns = 0;
}

int trim_window(struct profile *profile, uint64_t since_ns, uint64_t until_ns)
{
    AUTO_FREE struct sums *before = calloc(profile->threads.count + 1, sizeof *before);
    AUTO_FREE struct sums *after = calloc(profile->threads.count + 1, sizeof *after);
    AUTO_FREE uint64_t *spread_ns = calloc(profile->nodes.count + 1, sizeof *spread_ns);
    if (!before || !after || !spread_ns)
        return -ENOMEM;
    struct trimming trimming = {profile, since_ns, until_ns, before, after, spread_ns};
    struct profile_recording *recording = &profile->recording;
    uint64_t untimed =
        recording->sample_count - MIN(recording->sample_count, profile->samples.count);
    sum_threads(profile, before);
    find_spread(&trimming);
    int result = trim_rows(&trimming);
    if (result == 0 && since_ns < recording->held_since_ns)
        result =
            profile_add_note(profile, "A window at an end of the range had too many samples to "
                                      "keep each one's time, so its share is an estimate.");
    if (result < 0)
        return result;
    uint64_t untimed_end_ns = MIN(recording->held_since_ns ?: UINT64_MAX, recording->duration_ns);
    for (size_t i = 0; i < profile->nodes.count; i++) {
        struct profile_node *node = &profile->nodes.items[i];
        node->self_ns += is_unsampled(profile, node)
                             ? share_by_time(&trimming, spread_ns[i])
                             : share_before(&trimming, spread_ns[i], untimed_end_ns);
    }
    recording->sample_count =
        profile->samples.count + share_before(&trimming, untimed, untimed_end_ns);
    sum_threads(profile, after);
    trim_ledger(&trimming);
    move_start(&trimming);
    return 0;
}

void trim_set_unsampled(struct profile *profile, uint64_t unsampled_ns)
{
    uint64_t guess_ns = ledger_unsampled_ns(profile);
    if (!guess_ns)
        return;
    ARRAY_EACH (node, &profile->nodes)
        if (is_unsampled(profile, node))
            node->self_ns = scale(unsampled_ns, node->self_ns, guess_ns);
    ARRAY_EACH (loss, &profile->losses) {
        if (loss->kind != LOSS_UNSAMPLED)
            continue;
        uint64_t *kernel_ns = &profile->threads.items[loss->thread].kernel_ns;
        *kernel_ns -= MIN(*kernel_ns, loss->time_ns);
        loss->time_ns = scale(unsampled_ns, loss->time_ns, guess_ns);
        *kernel_ns += loss->time_ns;
    }
    profile_sum_totals(profile);
}
