/* The job that adds a marker from outside. */
#include <errno.h>

#include "daemon/markers/markers.h"
#include "daemon/profiler/targets.h"

struct marking {
    struct job job;
    struct profiler *profiler;
    uint32_t target;
    const char *name;
    struct error *error;
};

static int mark(struct collector *collector, struct job *job)
{
    (void)collector;
    const struct marking *marking = (struct marking *)job;
    const struct target *target = targets_find(marking->profiler, marking->target);
    if (!target)
        return targets_missing(marking->error);
    struct recording *recording = targets_find_recording(marking->profiler, marking->target, NULL);
    if (!recording || recording->phase != RECORDING_RUNNING)
        return error_set(marking->error, -ENOENT,
                         "%s is not being sampled, so there is nothing to mark; `profctl start` "
                         "begins a recording",
                         target_name(&target->info));
    if (recording->engine->phase == ENGINE_LOADING)
        return JOB_AGAIN;
    markers_add(recording->markers, marking->name);
    return 0;
}

int profiler_mark(struct profiler *profiler, uint32_t target, const char *name, struct error *error)
{
    struct marking marking = {{mark}, profiler, target, name, error};
    return collector_submit(&profiler->collector, &marking.job);
}
