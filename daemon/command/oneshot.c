#include "daemon/command/oneshot.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/profile/metric.h"
#include "common/view/summary.h"
#include "daemon/markers/hall.h"

const struct option_spec oneshot_options[] = {
    {"output", 'o', "FILE", option_text, offsetof(struct oneshot_settings, output),
     "where to save the profile (a new file here)"},
    {"format", 'f', "NAME", option_text, offsetof(struct oneshot_settings, format),
     FORMAT_NAMES "\n(by FILE's extension, else msgpack)"},
    {"metric", 0, "M", option_text, offsetof(struct oneshot_settings, metric),
     METRIC_NAMES ", where the\nformat holds only one (heap-live with --heap)"},
    {0},
};

/* The random part keeps runs in the same second apart, and other users from guessing the name. */
static int open_new_file(struct oneshot *oneshot, bool temporary, struct error *error)
{
    char date[32], path[PATH_MAX];
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&(time_t){time(NULL)}));
    const char *directory = temporary ? output_file_scratch(getenv("TMPDIR") ?: "/tmp") : "";
    do {
        uint32_t random = clock_now_ns();
        (void)!getrandom(&random, sizeof random, GRND_NONBLOCK);
        snprintf(path, sizeof path, "%s%sprofd-%s-%s-%06x%s", directory, *directory ? "/" : "",
                 oneshot->subject, date, random >> 8, oneshot->format->extensions[0]);
    } while (access(path, F_OK) == 0);
    output_file_deinit(&oneshot->file);
    return output_file_open(&oneshot->file, path, error);
}

/* So that a metric which will not be recorded is refused before the sampling, and not after it. */
static int check_metric(const struct oneshot_settings *settings, struct error *error)
{
    struct sampling sampling = sampling_resolve(SAMPLING_DEFAULTS, &settings->sampling);
    struct profile planned = {.recording = {.mode = sampling.wall ? MODE_WALL : MODE_CPU,
                                            .heap_interval_bytes = sampling.heap_interval_bytes}};
    int result = metric_choose(&planned, settings->metric, error);
    return result < 0 ? error_set(error, result, "cannot save this profile: %s", error->message)
                      : 0;
}

int oneshot_open(struct oneshot *oneshot, const struct oneshot_settings *settings,
                 const char *subject, struct error *error)
{
    oneshot->settings = settings;
    snprintf(oneshot->subject, sizeof oneshot->subject, "%s", basename(subject));
    for (char *next = oneshot->subject; *next; next++)
        if ((unsigned char)*next > 127 || !(isalnum(*next) || strchr("-.+", *next)))
            *next = '_';
    if (format_choose(settings->format, settings->output, &oneshot->format, error) < 0 ||
        check_metric(settings, error) < 0)
        return COMMAND_MISUSE;
    if (settings->output)
        return format_open(oneshot->format, &oneshot->file, settings->output, error);
    int result = open_new_file(oneshot, false, error);
    if (result < 0 && open_new_file(oneshot, true, NULL) < 0)
        return error_set(error, result, "%s; name a file with -o", error->message);
    return 0;
}

int oneshot_start(struct oneshot *oneshot, pid_t pid, bool started, struct error *error)
{
    const struct oneshot_settings *settings = oneshot->settings;
    struct sampling defaults = SAMPLING_DEFAULTS;
    defaults.children = started;
    struct attach_request request = {
        .pid = pid,
        .scope = oneshot->scope,
        .owner = access_self(),
        .sampling = sampling_resolve(defaults, &settings->sampling),
        .title = settings->sampling.title,
        .from_birth = started,
        .hall = &oneshot->hall,
    };
    struct profiler_options options = {.memory_bytes = settings->memory_bytes,
                                       .debug_dirs = settings->debug_dirs.items,
                                       .progress = stderr};
    return profiler_create(&options, &oneshot->profiler, error)
               ?: profiler_attach(oneshot->profiler, &request, &oneshot->target, error);
}

int oneshot_finish(struct oneshot *oneshot, struct error *error)
{
    AUTO(profile_deinit) struct profile profile = {0};
    int result =
        profiler_stop(oneshot->profiler, oneshot->target, error)
            ?: profiler_snapshot(oneshot->profiler, oneshot->target, NULL, &profile, error);
    if (result < 0)
        return result;
    /* Where the heap could not be sampled a note says why, and the time is saved in its place. */
    const char *metric = oneshot->settings->metric
                             ?: oneshot->format->keeps_metrics ? NULL
                                                               : "heap-live";
    if (metric_choose(&profile, metric, NULL) < 0)
        profile.recording.weighing = WEIGH_AS_RECORDED;
    if (!oneshot->format->keeps_metrics && metric_apply(&profile) < 0)
        return error_system(error, -ENOMEM, "cannot write %s", oneshot->file.name);
    result = format_save(oneshot->format, &oneshot->file, &profile, NULL, error);
    if (result < 0) {
        if (open_new_file(oneshot, true, NULL) < 0 ||
            format_save(oneshot->format, &oneshot->file, &profile, NULL, NULL) < 0)
            return result;
        error_set(error, result, "%s; the profile is in %s instead", error->message,
                  oneshot->file.name);
    }
    const char *path = oneshot->file.entry ? oneshot->file.name : "-";
    const struct format *by_extension;
    format_choose(NULL, path, &by_extension, NULL);
    if ((metric_apply(&profile) ?: summary_print(stderr, &profile, path, by_extension->opener)) <
            0 &&
        result == 0)
        command_say("out of memory for the summary; the profile is in %s", oneshot->file.name);
    return result;
}

void oneshot_deinit(struct oneshot *oneshot)
{
    profiler_destroy(TAKE(oneshot->profiler));
    hall_destroy(TAKE(oneshot->hall));
    output_file_deinit(&oneshot->file);
}
