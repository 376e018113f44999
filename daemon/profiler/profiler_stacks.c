/* The job that takes a target's present stacks. */
#include <errno.h>

#include "daemon/profiler/inspection.h"
#include "daemon/profiler/targets.h"

struct taking {
    struct job job;
    struct profiler *profiler;
    uint32_t target;
    struct profile *profile;
    struct error *error;
    struct inspection *inspection;
    image_list images;
    struct naming_reader reader;
};

static int begin(struct collector *collector, struct taking *taking)
{
    struct target *target = targets_find(taking->profiler, taking->target);
    if (!target)
        return targets_missing(taking->error);
    pid_t pid = target->info.pid;
    taking->reader = (struct naming_reader){target->owner.uid, target->owner.gid};
    targets_update_state(taking->profiler, target);
    if (target->dir < 0)
        return error_set(taking->error, -ESRCH, "process %d has exited", pid);
    if (target->info.state == TARGET_DETACHED)
        return error_set(taking->error, -ENOTCONN,
                         "%s is detached; `profd attach --paused` attaches without sampling",
                         target_name(&target->info));
    return inspection_create(&collector->services, &target->info, target->owner,
                             &taking->inspection, taking->error);
}

static int take(struct collector *collector, struct job *job)
{
    struct taking *taking = (struct taking *)job;
    int result = taking->inspection ? 0 : begin(collector, taking);
    if (result < 0)
        return result;
    if (!inspection_step(taking->inspection))
        return JOB_AGAIN;
    result = inspection_copy(taking->inspection, taking->profile, &taking->images);
    inspection_destroy(taking->inspection);
    return result < 0 ? error_system(taking->error, result, "cannot copy the stacks") : 0;
}

int profiler_stacks(struct profiler *profiler, uint32_t target, struct profile *profile,
                    struct error *error)
{
    *profile = (struct profile){0};
    struct taking taking = {{take}, profiler, target, profile, error};
    int result = collector_submit(&profiler->collector, &taking.job);
    if (result == 0 &&
        snapshot_names_apply(profile, &taking.images, profiler->naming, &taking.reader) < 0)
        result = error_system(error, -ENOMEM, "cannot name the stacks' functions");
    image_list_release(&taking.images);
    return result;
}
