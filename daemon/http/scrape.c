#include "daemon/http/scrape.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/writers.h"
#include "common/history/trim.h"
#include "common/profile/ledger.h"
#include "common/profile/merge.h"
#include "common/profile/metric.h"
#include "daemon/service/keeper.h"

static bool is_meant(const struct scrape *scrape, const char *service)
{
    return !*scrape->question.service || strcmp(scrape->question.service, service) == 0;
}

/* The service that a target is sampled as, which is its recordings' title; or NULL. */
static const char *service_of(const struct profiler_listing *listing,
                              const struct target_info *target)
{
    ARRAY_EACH (recording, &listing->recordings)
        if (target->kept && recording->target == target->id)
            return profile_text(&recording->ledger, recording->ledger.recording.title);
    return NULL;
}

static int choose_target(struct scrape *scrape, const struct profiler_listing *listing,
                         struct error *error)
{
    pid_t pid = scrape->question.pid;
    const struct target_info *chosen = NULL;
    size_t count = 0;
    ARRAY_EACH (target, &listing->targets) {
        if (pid ? target->pid != pid : target->state != TARGET_SAMPLING)
            continue;
        count++;
        if (!chosen || chosen->kept || chosen->state != TARGET_SAMPLING)
            chosen = target;
    }
    if (!chosen && pid)
        return error_set(error, -ENOENT, "pid %d is not attached; run `profd attach %d`", pid, pid);
    if (!chosen)
        return error_set(error, -ENODATA,
                         "nothing is being sampled; add a [service] to the config, or run `profd "
                         "attach PID`");
    if (!pid && count > 1)
        return error_set(error, -EINVAL, "%zu targets are being sampled; choose one with pid=PID",
                         count);
    if (service_of(listing, chosen))
        return error_set(error, -EINVAL, "pid %d is sampled as a service; ask for service=%s",
                         chosen->pid, service_of(listing, chosen));
    if (chosen->state != TARGET_SAMPLING)
        return error_set(error, -ENODATA, "pid %d is not being sampled; see `profctl status`", pid);
    scrape->target = chosen->id;
    scrape->by_target = true;
    ARRAY_EACH (recording, &listing->recordings) {
        if (recording->target == chosen->id) {
            memcpy(scrape->recording, recording->uid, sizeof scrape->recording);
            scrape->unsampled_ns = ledger_unsampled_ns(&recording->ledger);
        }
    }
    return 0;
}

static int check_service(const struct scrape *scrape, const struct keeper_status *status,
                         struct error *error)
{
    struct error names = {""};
    ARRAY_EACH (service, &status->services) {
        if (is_meant(scrape, service->name))
            return 0;
        error_set(&names, 0, "%s%s%s", names.message, *names.message ? ", " : "", service->name);
    }
    return error_set(error, -ENOENT, "there is no service '%s'; the config has %s",
                     scrape->question.service, *names.message ? names.message : "none");
}

static int refuse_metric(const struct scrape *scrape, struct error *error)
{
    bool heap = scrape->question.subject == ASK_HEAP;
    const char *remedy = scrape->by_target ? (heap ? "--heap" : "--mode wall")
                                           : (heap ? "heap = yes" : "mode = wall");
    return error_set(error, -ENODATA, "%s is not being sampled; that takes `%s`",
                     heap ? "the heap" : "wall time", remedy);
}

/* A service that is down just now may be back before the time is over. */
static int check_metric(const struct scrape *scrape, struct profiler_listing *listing,
                        struct error *error)
{
    bool any = false;
    ARRAY_EACH (target, &listing->targets) {
        const char *service = service_of(listing, target);
        if (scrape->by_target ? target->id != scrape->target
                              : !service || !is_meant(scrape, service))
            continue;
        ARRAY_EACH (recording, &listing->recordings) {
            if (recording->target != target->id || !recording->ledger.recording.running)
                continue;
            if (metric_choose(&recording->ledger, scrape->question.metric, NULL) == 0)
                return 0;
            any = true;
        }
    }
    return any ? refuse_metric(scrape, error) : 0;
}

int scrape_begin(struct scrape *scrape, struct error *error)
{
    const struct question *question = &scrape->question;
    if (question->pid && *question->service)
        return error_set(error, -EINVAL, "give pid or service, not both");
    AUTO(keeper_status_deinit) struct keeper_status status = {0};
    AUTO(profiler_listing_deinit) struct profiler_listing listing = {0};
    int result = keeper_status(scrape->host->keeper, &status)
                     ?: profiler_list(scrape->host->profiler, &listing, error);
    if (result < 0)
        return result;
    bool by_service = *question->service || (!question->pid && status.services.count);
    result =
        by_service ? check_service(scrape, &status, error) : choose_target(scrape, &listing, error);
    return result ?: check_metric(scrape, &listing, error);
}

static int add_recording(const struct scrape *scrape, const struct recording_info *recording,
                         uint64_t start_ns, struct merger *merger, struct error *error)
{
    uint64_t since_ns = scrape->since_unix_ns, until_ns = since_ns + scrape->question.duration_ns;
    uint64_t from_ns = since_ns - MIN(since_ns, start_ns);
    uint64_t to_ns =
        MIN(until_ns - MIN(until_ns, start_ns), recording->ledger.recording.duration_ns);
    if (from_ns >= to_ns)
        return 0;
    AUTO(profile_deinit) struct profile part = {0};
    int result =
        profiler_snapshot(scrape->host->profiler, scrape->target, recording->uid, &part, error);
    part.recording.start_unix_ns = start_ns;
    if (result < 0 || (result = trim_window(&part, from_ns, to_ns)) < 0)
        return result;
    /* The recording may be days old, so its average says little about these seconds. */
    uint64_t unsampled_ns = ledger_unsampled_ns(&recording->ledger);
    if (strcmp(recording->uid, scrape->recording) == 0)
        trim_set_unsampled(&part, unsampled_ns - MIN(unsampled_ns, scrape->unsampled_ns));
    return merger_add(merger, &part, error);
}

/* Several, if `profctl start` or `reset` came in between. */
static int add_recordings(const struct scrape *scrape, struct merger *merger, struct error *error)
{
    AUTO(profiler_listing_deinit) struct profiler_listing listing = {0};
    uint64_t before_ns = clock_read_ns(CLOCK_REALTIME);
    int result = profiler_list(scrape->host->profiler, &listing, error);
    uint64_t after_ns = clock_read_ns(CLOCK_REALTIME);
    ARRAY_EACH (recording, &listing.recordings) {
        const struct profile_recording *times = &recording->ledger.recording;
        uint64_t end_ns = times->start_unix_ns + times->duration_ns;
        if (times
                ->running) /* the clock may have been set, or the machine asleep, since its start */
            end_ns = MIN(MAX(end_ns, before_ns), after_ns);
        if (result == 0 && recording->target == scrape->target)
            result = add_recording(scrape, recording, end_ns - times->duration_ns, merger, error);
    }
    return result;
}

/* All that the service has allocated since the daemon began, and what is live now. */
static int add_heap(const struct scrape *scrape, const char *service, struct merger *merger,
                    struct error *error)
{
    struct tally tally;
    int result = tallies_get(scrape->tallies, service, true, &tally);
    AUTO(profile_deinit) struct profile before = tally.heap;
    AUTO(profile_deinit) struct profile since = {0};
    result =
        result
            ?: keeper_read(scrape->host->keeper, service,
                           tally.until_unix_ns ?: scrape->since_unix_ns, UINT64_MAX, &since, error);
    if (result == -ENOENT || result == -ENODATA)
        result = 0;
    if (result == 0 && before.threads.count)
        result = merger_add(merger, &before, error);
    if (result == 0 && since.recording.heap_interval_bytes)
        result = tallies_keep_only_heap(&since) ?: merger_add(merger, &since, error);
    return result;
}

static int add_heaps(const struct scrape *scrape, struct merger *merger, struct error *error)
{
    AUTO(keeper_status_deinit) struct keeper_status status = {0};
    int result = keeper_status(scrape->host->keeper, &status);
    ARRAY_EACH (service, &status.services)
        if (result == 0 && is_meant(scrape, service->name))
            result = add_heap(scrape, service->name, merger, error);
    return result;
}

static int gather(const struct scrape *scrape, struct profile *profile, struct error *error)
{
    const struct question *question = &scrape->question;
    if (scrape->by_target && !question->duration_ns)
        return profiler_snapshot(scrape->host->profiler, scrape->target, NULL, profile, error);
    if (!scrape->by_target && question->duration_ns)
        return keeper_read(scrape->host->keeper, *question->service ? question->service : NULL,
                           scrape->since_unix_ns, scrape->since_unix_ns + question->duration_ns,
                           profile, error);
    AUTO(merger_deinit)
    struct merger merger = {.consecutive = true, .keeps_live = !scrape->by_target};
    int result = scrape->by_target ? add_recordings(scrape, &merger, error)
                                   : add_heaps(scrape, &merger, error);
    return result ?: merger.count ? merger_finish(&merger, profile, error) : -ENODATA;
}

int scrape_finish(const struct scrape *scrape, FILE *out, struct error *error)
{
    AUTO(profile_deinit) struct profile profile = {0};
    int result = gather(scrape, &profile, error);
    if (result == -ENODATA || result == -ENOENT)
        return error_set(error, -ENODATA,
                         "nothing was sampled in that time; `profctl status` says why");
    if (result == 0 && metric_choose(&profile, scrape->question.metric, NULL) < 0)
        return refuse_metric(scrape, error);
    if (!scrape->question.duration_ns) { /* a state, which scrapers file under its time */
        profile.recording.start_unix_ns = clock_read_ns(CLOCK_REALTIME);
        profile.recording.duration_ns = 0;
    }
    return result ?: metric_apply(&profile) ?: pprof_write(out, &profile, NULL, error);
}
