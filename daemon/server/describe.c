#include "daemon/server/describe.h"

#include <sys/resource.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/version.h"
#include "common/protocol/wire.h"
#include "common/view/ledger_lines.h"
#include "daemon/target/procfs.h"

static json_t *describe_notes(const struct profile *profile)
{
    json_auto_t *notes = json_array();
    ARRAY_EACH (note, &profile->notes)
        if (json_array_append_new(notes, wire_text(profile_text(profile, *note))) < 0)
            return NULL;
    return TAKE(notes);
}

/* Leaves out the entries that stand for threads which were never seen. */
static json_int_t count_threads(const struct profile *profile)
{
    json_int_t count = 0;
    ARRAY_EACH (thread, &profile->threads)
        count += thread->tid != 0;
    return count;
}

json_t *describe_recording(const struct target_info *target, const struct recording_info *recording)
{
    const struct profile *profile = &recording->ledger;
    const struct profile_recording *head = &profile->recording;
    AUTO(ledger_deinit) struct ledger ledger = {0};
    if (ledger_init(&ledger, profile, recording->sampled_ns) < 0)
        return NULL;
    /* clang-format off */
    json_auto_t *map = json_pack("{ss ss si so sb ss ss ss sI sI sI sI sI sI sI so}",
        "uid", recording->uid,
        "title", profile_text(profile, head->title),
        "pid", target->pid,
        "name", wire_text(target_name(target)),
        "running", head->running,
        "mode", head->mode == MODE_WALL ? "wall" : "cpu",
        "engine", profile_text(profile, head->engine),
        "engine_reason", profile_text(profile, head->engine_reason),
        "start_unix_ns", (json_int_t)head->start_unix_ns,
        "duration_ns", (json_int_t)head->duration_ns,
        "period_ns", (json_int_t)head->period_ns,
        "sample_count", (json_int_t)head->sample_count,
        "process_count", (json_int_t)profile->processes.count,
        "thread_count", count_threads(profile),
        "children_ns", (json_int_t)head->children_ns,
        "notes", describe_notes(profile));
    /* clang-format on */
    return json_object_update_new(map, ledger_lines_json(&ledger)) < 0 ? NULL : TAKE(map);
}

json_t *describe_target(const struct catalog *catalog, const struct target_info *target)
{
    const struct recording_info *newest = catalog_newest(catalog, target->id);
    return json_pack("{si so ss sI so}", "pid", target->pid, "name", wire_text(target_name(target)),
                     "state", target_state_name(target->state), "owner", (json_int_t)target->owner,
                     "recording", newest ? describe_recording(target, newest) : json_null());
}

json_t *describe_daemon(const char *socket_path)
{
    AUTO_CLOSE int dir = procfs_open(getpid());
    struct procfs_stat stat = {0};
    struct rusage usage = {0};
    procfs_stat(dir, &stat);
    getrusage(RUSAGE_SELF, &usage);
    /* Its children are its own helpers. */
    uint64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + stat.reaped_children_ns;
    json_int_t rss_bytes = (json_int_t)procfs_rss_bytes(dir), peak_bytes = usage.ru_maxrss * 1024;
    /* clang-format off */
    return json_pack("{si ss so sI sI sI sI}",
        "pid", getpid(),
        "version", PROFD_VERSION,
        "socket", wire_text(socket_path),
        "uptime_ns", (json_int_t)(clock_read_ns(CLOCK_BOOTTIME) - stat.start_ns),
        "cpu_ns", (json_int_t)cpu_ns,
        "rss_bytes", rss_bytes,
        "peak_rss_bytes", peak_bytes > rss_bytes ? peak_bytes : rss_bytes);
    /* clang-format on */
}
