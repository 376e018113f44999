#include "cli/source.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/command.h"
#include "common/profile/metric.h"
#include "common/symbols/demangle.h"
#include "common/symbols/naming.h"

#define FIELD(name) offsetof(struct source, name)

const struct option_spec source_filter_options[] = {
    {"focus", 0, "FN", patterns_add, FIELD(filter.focus),
     "keep the stacks through this function or glob; repeatable"},
    {"exclude", 0, "FN", patterns_add, FIELD(filter.exclude),
     "charge it and its callees to its caller; repeatable"},
    {"process", 0, "P", patterns_add, FIELD(filter.processes),
     "only this process: a pid, name or glob; repeatable"},
    {"thread", 0, "T", patterns_add, FIELD(filter.threads),
     "only this thread: a tid, name or glob; repeatable"},
    {"since", 0, "TIME", moment_parse, FIELD(filter.since),
     "30s (before the end), +30s (after the start), 03:12, ISO"},
    {"until", 0, "TIME", moment_parse, FIELD(filter.until), "the end of that range"},
    {"label", 0, "K=V", patterns_add, FIELD(filter.labels),
     "only time with this label; V may be a glob; repeatable"},
    {"label-frames", 0, NULL, option_flag, FIELD(filter.label_frames),
     "show labels as the outermost frames"},
    {"metric", 0, "M", option_text, FIELD(import.metric),
     METRIC_NAMES ",\nor a sample type of a pprof file"},
    {"full-names", 0, NULL, option_flag, FIELD(full_names),
     "C++ and Rust names with templates and parameters"},
    DEBUG_DIRS_OPTION(FIELD(debug_dirs)),
    {"all-lines", 0, NULL, option_flag, FIELD(all_lines),
     "lines and inlined calls from debug packages too (slower)"},
    {0},
};

const struct option_spec source_file_options[] = {
    {"rate", 0, "HZ", option_count, FIELD(import.rate_hz),
     "the rate of folded input, to turn its counts into time"},
    {0},
};

static int spell_out_names(struct profile *profile)
{
    ARRAY_EACH (function, &profile->functions) {
        if (!function->system_name)
            continue;
        AUTO_FREE char *name = demangle_full(profile_text(profile, function->system_name));
        if (!name)
            return -ENOMEM;
        function->name = string_pool_intern(&profile->strings, name);
    }
    return profile->strings.failure;
}

static int improve_names(const struct source *source, struct profile *profile, struct error *error)
{
    struct naming_options options = {.debug_dirs = source->debug_dirs.items,
                                     .all_lines = source->all_lines,
                                     .finish_downloads = true,
                                     .progress = stderr};
    int result = source->all_lines || options.debug_dirs[0] ? naming_refine(profile, &options) : 0;
    if (result == 0 && source->full_names)
        result = spell_out_names(profile);
    return result < 0 ? error_system(error, result, "cannot name the functions") : 0;
}

int source_decode(const struct source *source, const struct client_snapshot *snapshot,
                  struct profile *profile, struct error *error)
{
    int result = import_bytes(profile, snapshot->bytes.items, snapshot->bytes.count,
                              &source->import, NULL, error);
    if (result < 0)
        return error_set(error, result, "the daemon's recording: %s", error->message);
    return improve_names(source, profile, error);
}

static int read_file(const struct source *source, const char *path, struct profile *profile,
                     struct error *error)
{
    struct error warning = {""};
    int result = import_file(profile, path, source->import, &warning, error);
    pid_t pid;
    if (result == -ENOENT && option_pid(path, &pid, NULL) == 0)
        return error_set(
            error, result,
            "there is no file %d; for that process, run `profd attach %d`, and name it with --pid",
            pid, pid);
    if (result < 0)
        return result;
    if (*warning.message)
        command_say("%s", warning.message);
    const char *uid = source->daemon.recording;
    if (uid && strncmp(profile_text(profile, profile->recording.uid), uid, strlen(uid)) != 0)
        return error_set(error, -ENOENT, "%s does not hold recording '%s'", path, uid);
    return improve_names(source, profile, error);
}

static int select_pid(struct source *source, struct error *error)
{
    if (!source->daemon.pid || *source->pid_text)
        return 0;
    snprintf(source->pid_text, sizeof source->pid_text, "%d", source->daemon.pid);
    return patterns_add(source->pid_text, &source->filter.processes, error) < 0 ? COMMAND_MISUSE
                                                                                : 0;
}

int source_read_file(struct source *source, const char *path, struct profile *profile,
                     struct error *error)
{
    return select_pid(source, error) ?: read_file(source, path, profile, error);
}

int source_finish_history(struct source *source, struct profile *profile, struct error *error)
{
    return select_pid(source, error) ?: metric_choose(profile, source->import.metric, error) ?: improve_names(source, profile, error);
}

static int read_history(struct source *source, struct history *history, struct profile *profile,
                        struct error *error)
{
    struct filter *filter = &source->filter;
    struct history_range range;
    int result =
        history_resolve(history, &source->history, &filter->since, &filter->until, &range, error);
    filter->since = filter->until = (struct moment){0};
    source->from_history = true;
    return result ?: history_load(history, &range, profile, NULL, error) ?: source_finish_history(source, profile, error);
}

/* Whether the clock's time at which the range begins lies outside the recording. */
static bool lies_outside(const struct filter *filter, const struct profile_recording *recording)
{
    const struct moment *moment = filter->since.kind ? &filter->since : &filter->until;
    if (moment->kind != MOMENT_TIME_OF_DAY && moment->kind != MOMENT_DATE)
        return false;
    int64_t time_ns = moment_resolve(moment, recording);
    return time_ns < 0 || time_ns > (int64_t)recording->duration_ns;
}

/* `result` is that of asking for the recording. */
static bool history_may_serve(const struct source *source, int result,
                              const struct profile *profile)
{
    bool timed = source->filter.since.kind || source->filter.until.kind;
    if (source->daemon.recording)
        return false;
    if (result == 0)
        return !source->daemon.pid && lies_outside(&source->filter, &profile->recording);
    return timed ? result == -ENOENT || result == -ECONNREFUSED || result == -ENOTUNIQ
                 : result == -ENOENT && !source->daemon.pid;
}

int source_read(struct source *source, const char *path, struct profile *profile,
                struct error *error)
{
    *profile = (struct profile){0};
    bool chosen = history_is_chosen(&source->history);
    if (chosen && (path || source->daemon.recording))
        return error_set(error, COMMAND_MISUSE,
                         "--at, --service and --history go with neither a file nor --recording");
    if (path)
        return source_read_file(source, path, profile, error);
    AUTO(history_close) struct history history = {0};
    if (chosen)
        return history_open(&history, &source->history, source->daemon.socket, error)
                   ?: read_history(source, &history, profile, error);
    AUTO(client_snapshot_deinit) struct client_snapshot snapshot = {0};
    int result = client_dump(&source->daemon, &snapshot, error)
                     ?: source_decode(source, &snapshot, profile, error);
    if (!history_may_serve(source, result, profile) ||
        history_open(&history, &source->history, source->daemon.socket, NULL) < 0)
        return result;
    profile_deinit(profile);
    return read_history(source, &history, profile, error);
}

int source_load(struct source *source, const char *path, struct profile *profile,
                struct error *error)
{
    return source_read(source, path, profile, error)
               ?: filter_apply(&source->filter, profile, error);
}
