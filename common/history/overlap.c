#include "common/history/overlap.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/profile/filter_steps.h"

/* 1 if the process is this window's to count, 0 if not, or -ENOMEM. */
static int claim(struct overlap *overlap, uint32_t service, const struct profile *window,
                 int32_t pid)
{
    const struct profile_recording *recording = &window->recording;
    struct overlap_claim ours = {service, recording->start_unix_ns + recording->duration_ns};
    uint32_t index = map_get(&overlap->by_pid, (uint32_t)pid);
    if (index == MAP_ABSENT)
        return ARRAY_PUSH(&overlap->claims, ours)
                   ?: map_put(&overlap->by_pid, (uint32_t)pid, overlap->claims.count - 1) ?: 1;
    struct overlap_claim *known = &overlap->claims.items[index];
    if (known->service != service &&
        known->until_unix_ns > recording->start_unix_ns + recording->duration_ns / 2)
        return 0;
    *known = ours;
    return 1;
}

int overlap_remove(struct overlap *overlap, uint32_t service, struct profile *window)
{
    AUTO_FREE uint32_t *places = calloc(window->threads.count + 1, sizeof *places);
    if (!places)
        return -ENOMEM;
    bool shared = false;
    for (size_t i = 0; i < window->threads.count; i++) {
        int32_t pid = window->processes.items[window->threads.items[i].process].pid;
        int ours = pid ? claim(overlap, service, window, pid) : 1;
        if (ours < 0)
            return ours;
        places[i] = ours ? 0 : PROFILE_NONE;
        shared |= !ours;
    }
    return shared ? filter_drop_threads(window, places) : 0;
}

void overlap_deinit(struct overlap *overlap)
{
    map_deinit(&overlap->by_pid);
    ARRAY_FREE(&overlap->claims);
}
