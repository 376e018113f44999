#include "common/profile/filter.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/profile/filter_steps.h"
#include "common/profile/metric.h"

int patterns_add(const char *text, void *field, struct error *error)
{
    struct patterns *patterns = field;
    if (patterns->count == FILTER_MAX_PATTERNS)
        return error_set(error, -E2BIG, "it can be given at most %d times", FILTER_MAX_PATTERNS);
    int result = option_text(text, &patterns->items[patterns->count], error);
    patterns->count += result == 0;
    return result;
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
    describe_option(stream, "label", filter->labels.items, filter->labels.count);
    describe_option(stream, "focus", filter->focus.items, filter->focus.count);
    describe_option(stream, "exclude", filter->exclude.items, filter->exclude.count);
    if (fclose(stream) != 0)
        return -ENOMEM;
    profile->recording.selection = string_pool_intern(&profile->strings, text);
    return profile->strings.failure;
}

static uint64_t total_of(const struct filter *filter, const struct profile *profile)
{
    return filter->keeps_metrics ? profile_weight(profile) : metric_total(profile);
}

/* Narrows by time and label, then weighs the nodes, so that the states of wall time can be
 * focused on. The ledger's CPU time stays what it was. */
static int narrow(const struct filter *filter, struct time_range range, struct profile *profile,
                  struct error *error)
{
    struct profile_recording *recording = &profile->recording;
    uint64_t cpu_ns = profile_weight(profile);
    int result = filter->since.kind || filter->until.kind ? filter_time(range, profile) : 0;
    if (!result && filter->labels.count)
        result = filter_labels(&filter->labels, profile, error);
    recording->hidden_ns += cpu_ns - profile_weight(profile);
    if (!result && !filter->keeps_metrics)
        result = metric_apply(profile);
    if (!result && filter->label_frames)
        result = filter_show_labels(profile);
    return result ?: filter_functions(filter, profile, error);
}

int filter_apply(const struct filter *filter, struct profile *profile, struct error *error)
{
    struct profile_recording *recording = &profile->recording;
    bool by_thread = filter->processes.count || filter->threads.count;
    bool by_time = filter->since.kind || filter->until.kind;
    if (!by_thread && !by_time && !filter->labels.count && !filter->label_frames &&
        !filter->focus.count && !filter->exclude.count)
        return filter->keeps_metrics ? 0 : metric_apply(profile);
    struct time_range range = {0};
    int result = by_time ? filter_resolve_range(filter, profile, &range, error) : 0;
    if (!result && by_thread)
        result = filter_threads(filter, profile, error);
    bool in_bytes = !filter->keeps_metrics && !recording->reweighed && metric_is_heap(profile);
    uint64_t all = total_of(filter, profile) + (in_bytes ? 0 : recording->hidden_ns);
    result = result ?: narrow(filter, range, profile, error) ?: describe(filter, profile);
    uint64_t shown = profile_weight(profile);
    recording->hidden_ns = all > shown ? all - shown : 0;
    return result;
}
