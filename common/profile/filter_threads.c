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
    for (size_t i = 0; i < profile->processes.count; i++) {
        places[i] = places[i] ? kept++ : PROFILE_NONE;
        if (places[i] != PROFILE_NONE)
            profile->processes.items[places[i]] = profile->processes.items[i];
    }
    profile->processes.count = kept;
    references_move(profile, TABLE_PROCESSES, places);
    return 0;
}

static int drop_nodes(struct profile *profile, const uint32_t *thread_places)
{
    AUTO_FREE uint32_t *places = calloc(profile->nodes.count + 1, sizeof *places);
    if (!places)
        return -ENOMEM;
    uint32_t kept = 0;
    for (size_t i = 0; i < profile->nodes.count; i++) {
        struct profile_node node = profile->nodes.items[i];
        places[i] = thread_places[node.thread] == PROFILE_NONE ? PROFILE_NONE : kept++;
        if (places[i] == PROFILE_NONE)
            continue;
        node.parent = node.parent == PROFILE_NONE ? PROFILE_NONE : places[node.parent];
        profile->nodes.items[places[i]] = node;
    }
    profile->nodes.count = kept;
    references_move(profile, TABLE_NODES, places);
    return 0;
}

int filter_threads(const struct filter *filter, struct profile *profile, struct error *error)
{
    AUTO_FREE uint32_t *places = calloc(profile->threads.count + 1, sizeof *places);
    int result = !places ? -ENOMEM
                         : strike_threads(profile, &filter->processes, true, places, error)
                               ?: strike_threads(profile, &filter->threads, false, places, error);
    uint64_t all_ns = ledger_sampled_ns(profile);
    result = result ?: drop_nodes(profile, places);
    if (result < 0)
        return result;
    uint32_t kept = 0;
    for (size_t i = 0; i < profile->threads.count; i++)
        if (places[i] != PROFILE_NONE)
            profile->threads.items[places[i] = kept++] = profile->threads.items[i];
    profile->threads.count = kept;
    references_move(profile, TABLE_THREADS, places);
    uint64_t *count = &profile->recording.sample_count;
    if (all_ns)
        *count = (uint64_t)((__uint128_t)*count * MIN(ledger_sampled_ns(profile), all_ns) / all_ns);
    return drop_empty_processes(profile);
}
