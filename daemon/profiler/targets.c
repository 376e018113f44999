#include "daemon/profiler/targets.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"

struct target *targets_find(struct profiler *profiler, uint32_t id)
{
    ARRAY_EACH (target, &profiler->targets)
        if (target->info.id == id)
            return target;
    return NULL;
}

int targets_missing(struct error *error)
{
    return error_set(error, -ENOENT, "that target has been reset; `profctl list` shows the others");
}

struct recording *targets_find_recording(struct profiler *profiler, uint32_t target,
                                         const char *uid)
{
    for (size_t i = profiler->collector.recordings.count; i-- > 0;) {
        struct recording *recording = profiler->collector.recordings.items[i];
        if (recording->target == target && (!uid || !strcmp(recording->uid, uid)))
            return recording;
    }
    return NULL;
}

void targets_update_state(struct profiler *profiler, struct target *target)
{
    const struct recording *recording = targets_find_recording(profiler, target->info.id, NULL);
    struct procfs_stat stat = {0};
    int result = target->dir < 0 ? -ESRCH : procfs_stat(target->dir, &stat);
    if (result == 0)
        memcpy(target->info.name, stat.name, sizeof target->info.name);
    if (result == -ESRCH || procfs_is_zombie(&stat))
        cleanup_close(&target->dir);
    if (recording && recording->phase == RECORDING_RUNNING)
        target->info.state = TARGET_SAMPLING;
    else if (target->dir < 0)
        target->info.state = TARGET_EXITED;
    else if (target->info.state != TARGET_DETACHED)
        target->info.state = TARGET_STOPPED;
}

void targets_remove(struct profiler *profiler, struct target *target)
{
    cleanup_close(&target->dir);
    size_t after = profiler->targets.items + --profiler->targets.count - target;
    memmove(target, target + 1, after * sizeof *target);
}
