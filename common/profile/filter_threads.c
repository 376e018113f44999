#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/filter_steps.h"
#include "common/profile/ledger.h"
#include "common/profile/pattern.h"
#include "common/profile/references.h"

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
                          bool by_process, uint32_t *marks, struct error *error)
{
    uint64_t used = 0;
    for (size_t i = 0; i < profile->threads.count && patterns->count; i++) {
        uint64_t matched = 0;
        for (size_t p = 0; p < patterns->count; p++)
            if (thread_matches(profile, &profile->threads.items[i], patterns->items[p], by_process))
                matched |= UINT64_C(1) << p;
        used |= matched;
        marks[i] &= matched != 0;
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
    AUTO_FREE uint32_t *marks = calloc(profile->processes.count + 1, sizeof *marks);
    if (!marks)
        return -ENOMEM;
    ARRAY_EACH (thread, &profile->threads)
        marks[thread->process] = 1;
    references_keep_marked(profile, TABLE_PROCESSES, marks);
    return 0;
}

static int drop_nodes(struct profile *profile, const uint32_t *thread_marks)
{
    AUTO_FREE uint32_t *marks = calloc(profile->nodes.count + 1, sizeof *marks);
    if (!marks)
        return -ENOMEM;
    for (size_t i = 0; i < profile->nodes.count; i++)
        marks[i] = thread_marks[profile->nodes.items[i].thread];
    references_keep_marked(profile, TABLE_NODES, marks);
    return 0;
}

int filter_threads(const struct filter *filter, struct profile *profile, struct error *error)
{
    AUTO_FREE uint32_t *marks = calloc(profile->threads.count + 1, sizeof *marks);
    if (!marks)
        return -ENOMEM;
    for (size_t i = 0; i < profile->threads.count; i++)
        marks[i] = 1;
    int result = strike_threads(profile, &filter->processes, true, marks, error)
                     ?: strike_threads(profile, &filter->threads, false, marks, error);
    uint64_t all_ns = ledger_sampled_ns(profile);
    result = result ?: drop_nodes(profile, marks);
    if (result < 0)
        return result;
    references_keep_marked(profile, TABLE_THREADS, marks);
    uint64_t *count = &profile->recording.sample_count;
    if (all_ns)
        *count = (uint64_t)((__uint128_t)*count * MIN(ledger_sampled_ns(profile), all_ns) / all_ns);
    return drop_empty_processes(profile);
}
