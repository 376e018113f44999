#include "daemon/profiler/profiler.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "daemon/profiler/targets.h"

int profiler_create(const struct profiler_options *options, struct profiler **result,
                    struct error *error)
{
    AUTO_FREE struct profiler *profiler = calloc(1, sizeof *profiler);
    size_t memory_bytes =
        options && options->memory_bytes ? options->memory_bytes : PROFILER_DEFAULT_MEMORY_BYTES;
    int failure = profiler ? collector_start(&profiler->collector, memory_bytes) : -ENOMEM;
    if (failure < 0)
        return error_system(error, failure, "cannot start the collector");
    profiler->naming = (struct naming_options){.hurry = &profiler->hurry,
                                               .debug_dirs = options ? options->debug_dirs : NULL,
                                               .progress = options ? options->progress : NULL};
    *result = TAKE(profiler);
    return 0;
}

void profiler_hurry(struct profiler *profiler)
{
    profiler->hurry = true;
}

void profiler_destroy(struct profiler *profiler)
{
    if (!profiler)
        return;
    collector_finish(&profiler->collector);
    ARRAY_EACH (target, &profiler->targets)
        cleanup_close(&target->dir);
    ARRAY_FREE(&profiler->targets);
    free(profiler);
}

int profiler_exit_fd(const struct profiler *profiler)
{
    return profiler->collector.exit_fd;
}
