/* Takes the present stack of every thread of a target, once, apart from any recording. A blocked
 * thread is only read. A running one gives a perf sample. Where that is not permitted, it is
 * stopped for as long as its walk takes, unless it may be in a transfer. Collector thread only. */
#pragma once

#include "daemon/profiler/recording.h"

struct inspection;

int inspection_create(const struct recording_services *services, const struct target_info *target,
                      struct credentials owner, struct inspection **inspection,
                      struct error *error);
void inspection_destroy(struct inspection *inspection);

/* Does what it can now. Returns whether it is done, as it is after a few seconds at most. */
bool inspection_step(struct inspection *inspection);

/* An unnamed profile with one marker for each thread, whose name is the thread's state and whose
 * node is its stack. 0 or -ENOMEM. */
int inspection_copy(const struct inspection *inspection, struct profile *copy, image_list *images);
