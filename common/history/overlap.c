#include "common/history/overlap.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

/* 1 if the thread is this window's to count, 0 if not, or -ENOMEM. */
static int claim(struct overlap *overlap, uint32_t service, const struct profile *window,
                 const struct profile_thread *thread)
{
    const struct profile_recording *recording = &window->recording;
    int32_t pid = window->processes.items[thread->process].pid;
    uint64_t key = map_key((uint32_t)pid, (uint32_t)thread->tid);
    struct overlap_claim ours = {service, recording->start_unix_ns + recording->duration_ns};
    uint32_t index = map_get(&overlap->by_thread, key);
    if (!pid)
        return 1;
    if (index == MAP_ABSENT)
        return ARRAY_PUSH(&overlap->claims, ours) ?: map_put(&overlap->by_thread, key, overlap->claims.count - 1) ?: 1;
    struct overlap_claim *known = &overlap->claims.items[index];
    uint64_t middle_ns = (thread->start_ns + (thread->exit_ns ?: recording->duration_ns)) / 2;
    if (known->service != service && known->until_unix_ns > recording->start_unix_ns + middle_ns)
        return 0;
    *known = ours;
    return 1;
}

/* The heap stays: its hooks serve one recording at a time. */
static void remove_time(struct profile *window, const bool *shared)
{
    const struct profile_node *nodes = window->nodes.items;
    size_t timed = window->samples.count;
    ARRAY_KEEP(sample, &window->samples, !shared[nodes[sample->node].thread]);
    ARRAY_KEEP(portion, &window->portions, !shared[nodes[portion->node].thread]);
    ARRAY_KEEP(wait, &window->waits, !shared[nodes[wait->node].thread]);
    ARRAY_KEEP(loss, &window->losses, !shared[loss->thread]);
    ARRAY_EACH (node, &window->nodes)
        node->self_ns = shared[node->thread] ? 0 : node->self_ns;
    for (size_t i = 0; i < window->threads.count; i++)
        window->threads.items[i].kernel_ns *= !shared[i];
    window->recording.sample_count -=
        MIN(window->recording.sample_count, timed - window->samples.count);
}

int overlap_remove(struct overlap *overlap, uint32_t service, struct profile *window)
{
    AUTO_FREE bool *shared = calloc(window->threads.count + 1, sizeof *shared);
    if (!shared)
        return -ENOMEM;
    bool any = false;
    for (size_t i = 0; i < window->threads.count; i++) {
        int ours = claim(overlap, service, window, &window->threads.items[i]);
        if (ours < 0)
            return ours;
        any |= shared[i] = !ours;
    }
    if (any)
        remove_time(window, shared);
    return 0;
}

void overlap_deinit(struct overlap *overlap)
{
    map_deinit(&overlap->by_thread);
    ARRAY_FREE(&overlap->claims);
}
