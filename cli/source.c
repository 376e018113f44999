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
    if (result < 0)
        return result;
    if (*warning.message)
        command_say("%s", warning.message);
    const char *uid = source->daemon.recording;
    if (uid && strncmp(profile_text(profile, profile->recording.uid), uid, strlen(uid)) != 0)
        return error_set(error, -ENOENT, "%s does not hold recording '%s'", path, uid);
    return improve_names(source, profile, error);
}

int source_read(struct source *source, const char *path, struct profile *profile,
                struct error *error)
{
    *profile = (struct profile){0};
    if (!path) {
        AUTO(client_snapshot_deinit) struct client_snapshot snapshot = {0};
        return client_dump(&source->daemon, &snapshot, error)
                   ?: source_decode(source, &snapshot, profile, error);
    }
    if (source->daemon.pid && !*source->pid_text) {
        snprintf(source->pid_text, sizeof source->pid_text, "%d", source->daemon.pid);
        if (patterns_add(source->pid_text, &source->filter.processes, error) < 0)
            return COMMAND_MISUSE;
    }
    return read_file(source, path, profile, error);
}

int source_load(struct source *source, const char *path, struct profile *profile,
                struct error *error)
{
    return source_read(source, path, profile, error)
               ?: filter_apply(&source->filter, profile, error);
}
