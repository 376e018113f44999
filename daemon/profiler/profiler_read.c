/* The jobs that list and copy recordings. */
#include <errno.h>
#include <string.h>

#include "common/base/clock.h"
#include "daemon/profiler/targets.h"

#define ROWS_PATIENCE_NS (5 * NS_PER_S)
#define MAX_SETTLINGS 4

struct reading {
    struct job job;
    struct profiler *profiler;
    struct error *error;
    uint32_t target;
    uint64_t deadline_ns;
    const char *uid;
    bool cuts;
    struct profile *profile;
    image_list images;
    struct naming_reader reader;
    struct profiler_listing *listing;
};

static int list(struct collector *collector, struct job *job)
{
    struct reading *reading = (struct reading *)job;
    struct profiler_listing *listing = reading->listing;
    if (ARRAY_RESERVE(&listing->targets, reading->profiler->targets.count) < 0 ||
        ARRAY_RESERVE(&listing->recordings, collector->recordings.count) < 0)
        return -ENOMEM;
    ARRAY_EACH (each, &collector->recordings) {
        struct recording *recording = *each;
        recording_settle(recording);
        struct recording_info info = {.target = recording->target,
                                      .sampled_ns = recording->books.sampled_ns};
        memcpy(info.uid, recording->uid, sizeof info.uid);
        if (recording_copy(recording, false, &info.ledger) < 0)
            return -ENOMEM;
        listing->recordings.items[listing->recordings.count++] = info;
    }
    ARRAY_EACH (target, &reading->profiler->targets) {
        targets_update_state(reading->profiler, target);
        if (!target->is_new)
            listing->targets.items[listing->targets.count++] = target->info;
    }
    return 0;
}

int profiler_list(struct profiler *profiler, struct profiler_listing *listing, struct error *error)
{
    *listing = (struct profiler_listing){0};
    int result = collector_submit(&profiler->collector,
                                  &(struct reading){{list}, profiler, .listing = listing}.job);
    if (result == 0)
        return 0;
    profiler_listing_deinit(listing);
    return error_system(error, result, "cannot list the recordings");
}

void profiler_listing_deinit(struct profiler_listing *listing)
{
    ARRAY_EACH (recording, &listing->recordings)
        profile_deinit(&recording->ledger);
    ARRAY_FREE(&listing->recordings);
    ARRAY_FREE(&listing->targets);
}

/* A parent may be seen to have waited for a child before that is buried. */
static bool has_unburied(const struct recording *recording)
{
    ARRAY_EACH (process, &recording->roster.processes)
        if ((*process)->fate == PROCESS_GONE && !recording->roster.relieved)
            return true;
    return false;
}

static int copy(struct collector *collector, struct job *job)
{
    (void)collector;
    struct reading *reading = (struct reading *)job;
    const struct target *target = targets_find(reading->profiler, reading->target);
    if (!target)
        return targets_missing(reading->error);
    reading->reader = (struct naming_reader){target->owner.uid, target->owner.gid};
    struct recording *recording =
        targets_find_recording(reading->profiler, reading->target, reading->uid);
    if (!recording && reading->uid)
        return error_set(reading->error, -ENOENT,
                         "no recording has that uid; `profctl list` shows them");
    if (!recording)
        return error_set(reading->error, -ENOENT,
                         "nothing has been recorded yet; `profctl start` begins a recording");
    bool patient = clock_now_ns() < reading->deadline_ns;
    if (!recording->intake.waiting.count || !patient)
        recording_settle(recording);
    if (recording->intake.waiting.count && patient)
        return JOB_AGAIN;
    bool cuts = reading->cuts && recording->phase == RECORDING_RUNNING;
    for (int i = 0; cuts && i < MAX_SETTLINGS && has_unburied(recording); i++)
        recording_settle(recording);
    if (cuts)
        intake_retry(&recording->intake, true);
    if (image_list_copy(&reading->images, &recording->store.images) < 0 ||
        recording_copy(recording, true, reading->profile) < 0 ||
        (cuts && recording_cut(recording, reading->profile) < 0))
        return error_system(reading->error, -ENOMEM, "cannot copy the recording");
    return 0;
}

static int read_recording(struct profiler *profiler, uint32_t target, const char *uid, bool cuts,
                          struct profile *profile, struct error *error)
{
    *profile = (struct profile){0};
    struct reading reading = {{copy},
                              profiler,
                              error,
                              .target = target,
                              .uid = uid,
                              .cuts = cuts,
                              .profile = profile,
                              .deadline_ns = clock_now_ns() + ROWS_PATIENCE_NS};
    int result = collector_submit(&profiler->collector, &reading.job);
    if (result == 0 &&
        snapshot_names_apply(profile, &reading.images, profiler->naming, &reading.reader) < 0) {
        profile_deinit(profile);
        result = error_system(error, -ENOMEM, "cannot name the recording's functions");
    }
    image_list_release(&reading.images);
    profile_sum_totals(profile);
    return result;
}

int profiler_snapshot(struct profiler *profiler, uint32_t target, const char *uid,
                      struct profile *profile, struct error *error)
{
    return read_recording(profiler, target, uid, false, profile, error);
}

int profiler_cut(struct profiler *profiler, uint32_t target, struct profile *profile,
                 struct error *error)
{
    return read_recording(profiler, target, NULL, true, profile, error);
}
