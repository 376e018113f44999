#include "daemon/service/kept.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/profile/merge.h"
#include "daemon/service/supervisor.h"

/* Looks are frequent just after a change, when a restart is likely, and then ever rarer. */
#define MIN_LOOK_NS (50 * NS_PER_MS)
#define MAX_LOOK_NS (2 * NS_PER_S)
#define MAX_UNIT_LOOK_NS (5 * NS_PER_S)  /* it takes a walk through all cgroups */
#define MAX_BUSY_LOOK_NS (10 * NS_PER_S) /* for a further process */
#define LOOK_SHARE 8
#define WAITING_SEARCH_NS (10 * NS_PER_S)
#define BUSY_SEARCH_NS (60 * NS_PER_S)
#define MAX_REFUSAL_NS (60 * NS_PER_S)

enum {
    MAX_INSTANCES = 64
};

static uint32_t count_sampled(const struct kept *kept)
{
    uint32_t count = 0;
    ARRAY_EACH (instance, &kept->instances)
        count += !instance->ended;
    return count;
}

/* The log gets each cause once. */
static void note_absence(struct kept *kept, const struct error *cause)
{
    if (strcmp(kept->absence.message, cause->message) != 0)
        supervisor_warn("%s: %s", kept->plan.name, cause->message);
    kept->absence = *cause;
}

static int attach(struct kept *kept, pid_t pid, struct error *error)
{
    struct attach_request request = {.pid = pid,
                                     .owner = access_self(),
                                     .sampling = kept->plan.sampling,
                                     .title = kept->plan.name,
                                     .kept = true};
    if (!pid)
        request.scope = kept->plan.scope;
    if (count_sampled(kept) == MAX_INSTANCES)
        return error_set(error, -ENOSPC,
                         "more than %d processes run it, and the rest are left out; "
                         "name their unit or cgroup",
                         MAX_INSTANCES);
    if (ARRAY_RESERVE(&kept->instances, kept->instances.count + 1) < 0)
        return error_system(error, -ENOMEM, "cannot attach");
    struct instance instance = {.pid = pid};
    int result = profiler_attach(kept->profiler, &request, &instance.target, error);
    if (result < 0)
        return result;
    kept->instances.items[kept->instances.count++] = instance;
    kept->changed_ns = clock_now_ns();
    if (pid)
        command_say("%s: sampling process %d", kept->plan.name, pid);
    else
        command_say("%s: sampling %s", kept->plan.name, settings_describe(&kept->plan).message);
    return 0;
}

static bool is_covered(const struct kept *kept, pid_t pid)
{
    ARRAY_EACH (instance, &kept->instances)
        if (!instance->ended && instance->pid == pid)
            return true;
    ARRAY_EACH (instance, &kept->instances)
        if (!instance->ended && profiler_covers(kept->profiler, instance->target, pid))
            return true;
    return false;
}

static int attach_processes(struct kept *kept, uint64_t now_ns, struct error *error)
{
    const char *path = kept->plan.scope.name;
    uint64_t interval_ns = count_sampled(kept) ? BUSY_SEARCH_NS : WAITING_SEARCH_NS;
    bool thorough = kept->refusal_ns || now_ns >= kept->finder.searched_ns + interval_ns;
    pid_list pids = {0};
    int result = finder_look(&kept->finder, path, kept->plan.sampling.children, thorough, &pids);
    if (result < 0) {
        ARRAY_FREE(&pids);
        return error_system(error, result, "cannot look for %s", path);
    }
    ARRAY_EACH (pid, &pids) {
        struct error cause;
        int failure = is_covered(kept, *pid) ? 0 : attach(kept, *pid, &cause);
        if (failure < 0 && failure != -ESRCH)
            result = error_set(error, failure, "%s", cause.message);
    }
    ARRAY_FREE(&pids);
    if (result == 0 && !count_sampled(kept))
        return error_set(error, -ENOENT, "waiting for a process that runs %s%s", path,
                         geteuid() ? " as this user" : "");
    return result;
}

static uint64_t pause_ns(const struct kept *kept)
{
    if (kept->finder.saw_newborn && !count_sampled(kept))
        return 2 * MIN_LOOK_NS;
    uint64_t most_ns = count_sampled(kept)                   ? MAX_BUSY_LOOK_NS
                       : kept->plan.scope.kind == SCOPE_UNIT ? MAX_UNIT_LOOK_NS
                                                             : MAX_LOOK_NS;
    return MIN(MAX((clock_now_ns() - kept->changed_ns) / LOOK_SHARE, MIN_LOOK_NS), most_ns);
}

void kept_look(struct kept *kept)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns < kept->next_look_ns)
        return;
    kept->changed_ns = kept->changed_ns ?: now_ns;
    enum scope_kind kind = kept->plan.scope.kind;
    struct error cause;
    int result = kind == SCOPE_PROCESS   ? attach_processes(kept, now_ns, &cause)
                 : kept->instances.count ? 0
                                         : attach(kept, 0, &cause);
    if (result < 0)
        note_absence(kept, &cause);
    else
        kept->absence.message[0] = '\0';
    /* An attempt that fails may have disturbed the target, or loaded programs into the kernel. */
    bool refused = result < 0 && result != -ENOENT;
    kept->refusal_ns = refused ? MIN(2 * kept->refusal_ns + NS_PER_S, MAX_REFUSAL_NS) : 0;
    kept->next_look_ns = kind != SCOPE_PROCESS && result == 0
                             ? UINT64_MAX
                             : clock_now_ns() + (kept->refusal_ns ?: pause_ns(kept));
}

static void end_instance(struct kept *kept, struct instance *instance)
{
    instance->ended = true;
    kept->changed_ns = clock_now_ns();
    kept->next_look_ns = instance->pid ? 0 : kept->changed_ns + NS_PER_S;
    kept->finder.searched_ns = 0; /* its successor may have been its child */
}

bool kept_notice_exits(struct kept *kept)
{
    ARRAY_EACH (instance, &kept->instances)
        if (!instance->ended && !profiler_is_sampling(kept->profiler, instance->target))
            end_instance(kept, instance);
    uint32_t sampled = count_sampled(kept), ended = kept->instances.count - sampled;
    return ended && (!sampled || ended >= MAX_INSTANCES);
}

static void forget(struct kept *kept, const struct instance *instance)
{
    if (profiler_detach(kept->profiler, instance->target, NULL) == 0)
        profiler_reset(kept->profiler, instance->target, NULL);
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct profile *)left)->recording.start_unix_ns;
    uint64_t b = ((const struct profile *)right)->recording.start_unix_ns;
    return ORDER(a, b);
}

static int join(open_windows *parts, struct profile *profile, struct error *error)
{
    if (parts->count == 1) {
        *profile = parts->items[--parts->count];
        return 0;
    }
    ARRAY_SORT(parts, compare_starts);
    AUTO(merger_deinit) struct merger merger = {.consecutive = true, .keeps_live = true};
    int result = 0;
    ARRAY_EACH (part, parts)
        result = result ?: merger_add(&merger, part, error);
    return result ?: merger_finish(&merger, profile, error);
}

int kept_read(struct kept *kept, bool closes, struct profile *profile, struct error *error)
{
    *profile = (struct profile){0};
    if (!kept->instances.count)
        return error_set(error, -ENODATA, "%s is not being sampled", kept->plan.name);
    AUTO(open_windows_deinit) open_windows parts = {0};
    if (ARRAY_RESERVE(&parts, kept->instances.count) < 0)
        return error_system(error, -ENOMEM, "cannot read the open window");
    int result = 0;
    ARRAY_EACH (instance, &kept->instances) {
        struct profile *part = &parts.items[parts.count++];
        int failure = closes
                          ? profiler_cut(kept->profiler, instance->target, part, error)
                          : profiler_snapshot(kept->profiler, instance->target, NULL, part, error);
        result = failure ?: result;
        if (!failure && !part->recording.running && !instance->ended)
            end_instance(kept, instance);
        if (closes && instance->ended)
            forget(kept, instance);
    }
    ARRAY_KEEP(instance, &kept->instances, !closes || !instance->ended);
    result = result ?: join(&parts, profile, error);
    profile->recording.running = !closes && count_sampled(kept);
    return result == -ENOMEM ? error_system(error, result, "cannot read the open window") : result;
}

void kept_stop(struct kept *kept)
{
    ARRAY_EACH (instance, &kept->instances) {
        profiler_stop(kept->profiler, instance->target, NULL);
        instance->ended = true;
    }
}

void kept_deinit(struct kept *kept)
{
    ARRAY_EACH (instance, &kept->instances)
        forget(kept, instance);
    ARRAY_FREE(&kept->instances);
}

struct service_status kept_status(const struct kept *kept)
{
    struct service_status status = {
        .targets = count_sampled(kept),
        .windows_saved = kept->windows_saved,
        .windows_lost = kept->windows_lost,
        .subject = settings_describe(&kept->plan),
        .trouble = *kept->save_failure.message ? kept->save_failure : kept->absence,
    };
    memcpy(status.name, kept->plan.name, sizeof status.name);
    return status;
}
