#include "common/profile/filter.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/profile/ledger.h"
#include "common/profile/pattern.h"

#define EXCLUDED_BIT (UINT64_C(1) << FILTER_MAX_PATTERNS)

int patterns_add(const char *text, void *field, struct error *error)
{
    struct patterns *patterns = field;
    if (patterns->count == FILTER_MAX_PATTERNS)
        return error_set(error, -E2BIG, "it can be given at most %d times", FILTER_MAX_PATTERNS);
    int result = option_text(text, &patterns->items[patterns->count], error);
    patterns->count += result == 0;
    return result;
}

/* Threads. */

static bool thread_matches(const struct profile *profile, const struct profile_thread *thread,
                           const char *pattern, bool by_process)
{
    const struct profile_process *process = &profile->processes.items[thread->process];
    return by_process
               ? pattern_matches_task(pattern, process->pid, profile_text(profile, process->name))
               : pattern_matches_task(pattern, thread->tid, profile_text(profile, thread->name));
}

/* Sets the place of each thread that matches none of the patterns to PROFILE_NONE. */
static int strike_threads(const struct profile *profile, const struct patterns *patterns,
                          bool by_process, uint32_t *places, struct error *error)
{
    uint64_t used = 0;
    for (size_t i = 0; i < profile->threads.count && patterns->count; i++) {
        uint64_t matched = 0;
        for (size_t p = 0; p < patterns->count; p++)
            if (thread_matches(profile, &profile->threads.items[i], patterns->items[p], by_process))
                matched |= UINT64_C(1) << p;
        used |= matched;
        places[i] = matched ? places[i] : PROFILE_NONE;
    }
    for (size_t p = 0; p < patterns->count; p++)
        if (!(used >> p & 1))
            return error_set(error, -ENOENT,
                             "no %s matches '%s'; `profctl report --view threads` lists them",
                             by_process ? "process" : "thread", patterns->items[p]);
    return 0;
}

static int drop_empty_processes(struct profile *profile)
{
    AUTO_FREE uint32_t *places = calloc(profile->processes.count + 1, sizeof *places);
    if (!places)
        return -ENOMEM;
    ARRAY_EACH (thread, &profile->threads)
        places[thread->process] = 1;
    uint32_t kept = 0;
    for (size_t i = 0; i < profile->processes.count; i++)
        if (places[i])
            profile->processes.items[places[i] = kept++] = profile->processes.items[i];
    profile->processes.count = kept;
    ARRAY_EACH (thread, &profile->threads)
        thread->process = places[thread->process];
    return 0;
}

/* The nodes of other threads lose their time, and are left for `rebuild` to drop. */
static int select_threads(const struct filter *filter, struct profile *profile, struct error *error)
{
    AUTO_FREE uint32_t *places = calloc(profile->threads.count + 1, sizeof *places);
    int result = !places ? -ENOMEM
                         : strike_threads(profile, &filter->processes, true, places, error)
                               ?: strike_threads(profile, &filter->threads, false, places, error);
    if (result < 0)
        return result;
    uint64_t all_ns = ledger_sampled_ns(profile);
    uint32_t kept = 0;
    for (size_t i = 0; i < profile->threads.count; i++)
        if (places[i] != PROFILE_NONE)
            profile->threads.items[places[i] = kept++] = profile->threads.items[i];
    profile->threads.count = kept;
    ARRAY_EACH (node, &profile->nodes) {
        node->thread = places[node->thread];
        node->self_ns = node->thread == PROFILE_NONE ? 0 : node->self_ns;
    }
    kept = 0;
    ARRAY_EACH (loss, &profile->losses) {
        loss->thread = places[loss->thread];
        if (loss->thread != PROFILE_NONE)
            profile->losses.items[kept++] = *loss;
    }
    profile->losses.count = kept;
    uint64_t *count = &profile->recording.sample_count;
    if (all_ns)
        *count = (uint64_t)((__uint128_t)*count * MIN(ledger_sampled_ns(profile), all_ns) / all_ns);
    return drop_empty_processes(profile);
}

/* Time. */

/* From when on every sample is held: 0, unless older ones have left the ring. */
static uint64_t held_since_ns(const struct profile *profile)
{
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

static int refuse_range(const struct profile_recording *recording, uint64_t first_ns,
                        struct error *error)
{
    char clocks[2][32] = {""};
    uint64_t ends_ns[2] = {first_ns, recording->duration_ns};
    for (int i = 0; i < 2; i++) {
        struct tm local;
        if (localtime_r(&(time_t){(time_t)((recording->start_unix_ns + ends_ns[i]) / NS_PER_S)},
                        &local))
            strftime(clocks[i], sizeof clocks[i], "%FT%T", &local);
    }
    return error_set(error, -ERANGE,
                     "that range of time is empty or not held; the samples run from +%.3fs to "
                     "+%.3fs (%s to %s)",
                     (double)ends_ns[0] / NS_PER_S, (double)ends_ns[1] / NS_PER_S, clocks[0],
                     clocks[1]);
}

struct time_range {
    int64_t since_ns, until_ns;
};

static int resolve_range(const struct filter *filter, const struct profile *profile,
                         struct time_range *range, struct error *error)
{
    const struct profile_recording *recording = &profile->recording;
    if (!profile->samples.count && (recording->imported || recording->sample_count))
        return error_set(error, -ERANGE,
                         "--since and --until need timestamps, and this profile has none");
    int64_t first_ns = (int64_t)held_since_ns(profile);
    range->since_ns = MAX(moment_resolve(&filter->since, recording), 0);
    range->until_ns = filter->until.kind ? moment_resolve(&filter->until, recording) : INT64_MAX;
    if (range->since_ns < first_ns || range->since_ns > (int64_t)recording->duration_ns ||
        range->since_ns >= range->until_ns)
        return refuse_range(recording, (uint64_t)first_ns, error);
    return 0;
}

static int select_time(struct time_range range, struct profile *profile)
{
    AUTO_FREE uint64_t *weights = calloc(profile->nodes.count + 1, sizeof *weights);
    if (!weights)
        return -ENOMEM;
    size_t kept = 0;
    ARRAY_EACH (sample, &profile->samples) {
        if (sample->time_ns < (uint64_t)range.since_ns ||
            sample->time_ns >= (uint64_t)range.until_ns)
            continue;
        uint64_t room = profile->nodes.items[sample->node].self_ns - weights[sample->node];
        weights[sample->node] += MIN(profile_sample_weight(profile, sample), room);
        profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
    for (size_t i = 0; i < profile->nodes.count; i++)
        profile->nodes.items[i].self_ns = weights[i];
    return 0;
}

/* Functions. */

/* What a frame, with all that is inlined at it, means to the filter. */
struct frame_verdict {
    uint32_t focus;   /* a bit for each pattern that it matches */
    uint32_t remains; /* the part outside the outermost excluded function, or PROFILE_NONE */
    bool excluded;
};

static int judge_frames(const struct filter *filter, const struct profile *profile,
                        struct frame_verdict *verdicts, struct error *error)
{
    AUTO_FREE uint64_t *marks = calloc(profile->functions.count + 1, sizeof *marks);
    int result = marks ? 0 : -ENOMEM;
    for (size_t i = 0; !result && i < filter->focus.count; i++)
        result = pattern_mark_functions(profile, filter->focus.items[i], marks, 1ULL << i, error);
    for (size_t i = 0; !result && i < filter->exclude.count; i++)
        result =
            pattern_mark_functions(profile, filter->exclude.items[i], marks, EXCLUDED_BIT, error);
    const struct profile_frame *frames = profile->frames.items;
    for (uint32_t i = 0; !result && i < profile->frames.count; i++) {
        struct frame_verdict verdict = {.remains = i};
        for (uint32_t frame = i; frame != PROFILE_NONE; frame = frames[frame].inlined_into) {
            uint64_t mark = marks[frames[frame].function];
            verdict.focus |= (uint32_t)mark;
            verdict.excluded |= mark >= EXCLUDED_BIT;
            verdict.remains = mark >= EXCLUDED_BIT ? frames[frame].inlined_into : verdict.remains;
        }
        verdicts[i] = verdict;
    }
    return result;
}

/* `passed` gets the patterns that each node's stack has passed through. */
static void apply_focus(struct profile *profile, const struct frame_verdict *verdicts,
                        size_t pattern_count, uint32_t *passed)
{
    uint32_t all = (uint32_t)((UINT64_C(1) << pattern_count) - 1);
    for (size_t i = 0; i < profile->nodes.count; i++) {
        struct profile_node *node = &profile->nodes.items[i];
        passed[i] =
            verdicts[node->frame].focus | (node->parent == PROFILE_NONE ? 0 : passed[node->parent]);
        node->self_ns = passed[i] == all ? node->self_ns : 0;
    }
}

static void drop_idle_samples(struct profile *profile)
{
    size_t kept = 0;
    ARRAY_EACH (sample, &profile->samples)
        if (profile->nodes.items[sample->node].self_ns)
            profile->samples.items[kept++] = *sample;
    profile->samples.count = kept;
}

/* Interns the nodes that still have time anew, over the old ones: none moves to a later place.
 * `places` gets the node that took each one's time. */
static int rebuild(struct profile *profile, const struct frame_verdict *verdicts, uint32_t *places)
{
    const uint32_t cut = PROFILE_MAX_ROWS; /* added to a place: the callees go there too */
    drop_idle_samples(profile);
    profile_sum_totals(profile);
    size_t count = profile->nodes.count;
    profile->nodes.count = 0;
    map_deinit(&profile->node_index);
    for (size_t i = 0; i < count; i++) {
        struct profile_node old = profile->nodes.items[i];
        if (!old.total_ns)
            continue;
        uint32_t place = old.parent == PROFILE_NONE ? PROFILE_NONE : places[old.parent];
        if (place == PROFILE_NONE || place < cut) {
            struct frame_verdict verdict = verdicts[old.frame];
            if (verdict.remains == PROFILE_NONE && place == PROFILE_NONE)
                verdict.remains =
                    profile_intern_label(profile, FILTER_EXCLUDED, FUNCTION_SYNTHETIC);
            if (verdict.remains != PROFILE_NONE)
                place = profile_intern_node(profile, old.thread, place, verdict.remains);
            if (place == PROFILE_NONE)
                return -ENOMEM;
            place += verdict.excluded ? cut : 0;
        }
        places[i] = place;
        profile->nodes.items[place % cut].self_ns += old.self_ns;
    }
    ARRAY_EACH (sample, &profile->samples)
        sample->node = places[sample->node] % cut;
    profile_drop_indexes(profile);
    profile_sum_totals(profile);
    return 0;
}

static int select_functions(const struct filter *filter, struct profile *profile,
                            struct error *error)
{
    AUTO_FREE struct frame_verdict *verdicts = calloc(profile->frames.count + 1, sizeof *verdicts);
    AUTO_FREE uint32_t *by_node = calloc(profile->nodes.count + 1, sizeof *by_node);
    int result = verdicts && by_node ? judge_frames(filter, profile, verdicts, error) : -ENOMEM;
    if (result < 0)
        return result;
    if (filter->focus.count)
        apply_focus(profile, verdicts, filter->focus.count, by_node);
    return rebuild(profile, verdicts, by_node);
}

static void describe_option(FILE *stream, const char *name, const char *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fprintf(stream, "%s--%s ", ftell(stream) ? " " : "", name);
        text_write_shell_word(stream, values[i]);
    }
}

static int describe(const struct filter *filter, struct profile *profile)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return -ENOMEM;
    fputs(profile_text(profile, profile->recording.selection), stream);
    describe_option(stream, "process", filter->processes.items, filter->processes.count);
    describe_option(stream, "thread", filter->threads.items, filter->threads.count);
    describe_option(stream, "since", &filter->since.text, filter->since.kind != MOMENT_NONE);
    describe_option(stream, "until", &filter->until.text, filter->until.kind != MOMENT_NONE);
    describe_option(stream, "focus", filter->focus.items, filter->focus.count);
    describe_option(stream, "exclude", filter->exclude.items, filter->exclude.count);
    if (fclose(stream) != 0)
        return -ENOMEM;
    profile->recording.selection = string_pool_intern(&profile->strings, text);
    return profile->strings.failure;
}

int filter_apply(const struct filter *filter, struct profile *profile, struct error *error)
{
    bool by_thread = filter->processes.count || filter->threads.count;
    bool by_time = filter->since.kind || filter->until.kind;
    if (!by_thread && !by_time && !filter->focus.count && !filter->exclude.count)
        return 0;
    struct time_range range = {0};
    int result = by_time ? resolve_range(filter, profile, &range, error) : 0;
    if (!result && by_thread)
        result = select_threads(filter, profile, error);
    uint64_t weight = profile_weight(profile);
    if (!result && by_time)
        result = select_time(range, profile);
    result = result ?: select_functions(filter, profile, error) ?: describe(filter, profile);
    if (!result)
        profile->recording.hidden_ns += weight - profile_weight(profile);
    return result;
}
