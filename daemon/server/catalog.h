/* The targets and recordings that one client may see, and which of them a request means. */
#pragma once

#include "daemon/profiler/profiler.h"
#include "daemon/server/request.h"

/* Points into the listing, which must outlive it. */
struct catalog {
    const struct profiler_listing *listing;
    struct credentials who;
};

/* An admin sees every target; anyone else, those that they attached. */
bool catalog_shows(const struct catalog *catalog, const struct target_info *target);

/* Each returns NULL if there is none. */
const struct target_info *catalog_target(const struct catalog *catalog, uint32_t id);
const struct recording_info *catalog_newest(const struct catalog *catalog, uint32_t target);

/* The newest target with the request's pid. Without a pid: the only target or, except for a
 * reset, the only one that is still attached. */
int catalog_choose_target(const struct catalog *catalog, const struct request *request,
                          const struct target_info **target, struct error *error);

/* The recording whose uid begins with `request->recording`, or else the target's newest. */
int catalog_choose_recording(const struct catalog *catalog, const struct request *request,
                             const struct recording_info **recording, struct error *error);

static inline bool target_is_attached(const struct target_info *target)
{
    return target->state == TARGET_SAMPLING || target->state == TARGET_STOPPED;
}
