#include "daemon/service/settings.h"

#include <ctype.h>
#include <errno.h>

#include "common/base/clock.h"
#include "common/history/windows.h"

#define DEFAULT_WINDOW_NS (60 * NS_PER_S)
#define MIN_WINDOW_NS (100 * NS_PER_MS)
#define MAX_WINDOW_NS (3600 * NS_PER_S)
#define DEFAULT_MAX_AGE_NS (7 * NS_PER_DAY)
#define DEFAULT_MAX_BYTES (UINT64_C(1) << 30)
#define MIN_MAX_BYTES (UINT64_C(64) << 10)
#define MAX_DIRECTORY_BYTES (PATH_MAX - sizeof(struct window_path) - 1)

struct service_settings {
    struct scope_choices scope_choices;
    const char *executable;
    struct sampling_choices sampling;
    struct service_plan plan;
};

/* An age that is read as too short deletes the history. A bare number would be seconds, where days
 * were most likely meant, and 3M is three months to systemd. */
static int parse_age(const char *text, void *field, struct error *error)
{
    const char *unit = text + strspn(text, "0123456789. \t");

    if (tolower((unsigned char)unit[0]) == 'm' && !isalpha((unsigned char)unit[1]))
        return error_set(error, -EINVAL,
                         "'%s' could be minutes or months; write it like 30min or 90d", text);
    if (!*unit || option_duration(text, field, NULL) < 0)
        return error_set(error, -EINVAL, "'%s' is not a time with its unit, such as 7d or 12h",
                         text);

    return 0;
}

static int parse_window(const char *text, void *field, struct error *error)
{
    const uint64_t *window_ns = field;
    int result = option_duration(text, field, error);
    if (result == 0 && (*window_ns < MIN_WINDOW_NS || *window_ns > MAX_WINDOW_NS))
        return error_set(error, -EINVAL, "'%s' is not between 100ms and 1h", text);
    return result;
}

static int parse_size(const char *text, void *field, struct error *error)
{
    int result = option_size(text, field, error);
    if (result == 0 && *(uint64_t *)field < MIN_MAX_BYTES)
        return error_set(error, -EINVAL, "'%s' is less than 64K; give a unit, as in 500M", text);
    return result;
}

static int finish_history(void *opaque, struct error *error)
{
    struct history_settings *settings = opaque;
    settings->window_ns = settings->window_ns ?: DEFAULT_WINDOW_NS;
    settings->max_age_ns = settings->max_age_ns ?: DEFAULT_MAX_AGE_NS;
    settings->max_bytes = settings->max_bytes ?: DEFAULT_MAX_BYTES;
    if (settings->max_age_ns < settings->window_ns)
        return error_set(error, -EINVAL, "max-age is shorter than one window");
    if (!settings->given_directory)
        return windows_default_directory(settings->directory, error);
    if (strlen(settings->given_directory) > MAX_DIRECTORY_BYTES)
        return error_set(error, -ENAMETOOLONG, "the directory's path is too long");
    snprintf(settings->directory, sizeof settings->directory, "%s", settings->given_directory);
    return 0;
}

#define HISTORY(name) offsetof(struct history_settings, name)

const struct config_section history_section = {
    .name = "history",
    .keys =
        (const struct option_spec[]){
            {"directory", 0, "DIR", config_parse_path, HISTORY(given_directory),
             "where the windows are saved (/var/lib/profd for root,\notherwise "
             "~/.local/state/profd)"},
            {"window", 0, "TIME", parse_window, HISTORY(window_ns), "the length of a window (1m)"},
            {"max-age", 0, "TIME", parse_age, HISTORY(max_age_ns),
             "remove windows older than this (7d)"},
            {"max-size", 0, "SIZE", parse_size, HISTORY(max_bytes),
             "remove the oldest windows beyond this (1G)"},
            {0},
        },
    .settings_bytes = sizeof(struct history_settings),
    .finish = finish_history,
};

static int parse_unit(const char *text, void *field, struct error *error)
{
    if (text[strspn(text, HISTORY_NAME_CHARACTERS ":@\\")])
        return error_set(error, -EINVAL, "'%s' is not the name of a unit", text);
    return option_text(text, field, error);
}

static int parse_children(const char *text, void *field, struct error *error)
{
    struct sampling_choices *choices = field;
    int result = config_parse_switch(text, &choices->children, error);
    choices->no_children = !choices->children;
    return result;
}

static int finish_service(void *opaque, struct error *error)
{
    struct service_settings *settings = opaque;
    struct service_plan *plan = &settings->plan;
    const struct scope_choices *choices = &settings->scope_choices;
    if (choices->all + !!choices->cgroup + !!choices->unit + !!settings->executable != 1)
        return error_set(error, -EINVAL,
                         "a service has exactly one of unit, cgroup, executable and all");
    int result = scope_resolve(choices, settings->executable, &plan->scope, error);
    if (result < 0)
        return result;
    if (settings->executable && snprintf(plan->scope.name, sizeof plan->scope.name, "%s",
                                         settings->executable) > SCOPE_MAX_NAME_BYTES)
        return error_set(error, -ENAMETOOLONG, "an executable's path has at most %d bytes",
                         SCOPE_MAX_NAME_BYTES);
    struct sampling defaults = SAMPLING_DEFAULTS;
    defaults.rate_hz = SETTINGS_DEFAULT_HZ;
    defaults.children = settings->executable;
    plan->sampling = sampling_resolve(defaults, &settings->sampling);
    if (plan->sampling.heap_interval_bytes && !settings->executable)
        return error_set(error, -EINVAL,
                         "heap puts hooks into processes, so it goes only with executable");
    if (plan->sampling.engine == ENGINE_SIGNAL && (!settings->executable || plan->sampling.kernel))
        return error_set(error, -EINVAL, "%s needs BPF, so the engine cannot be signal",
                         settings->executable ? "kernel" : "all but an executable");
    return 0;
}

#define SERVICE(name) offsetof(struct service_settings, name)

const struct config_section service_section = {
    .name = "service",
    .named = true,
    .keys =
        (const struct option_spec[]){
            {"unit", 0, "NAME", parse_unit, SERVICE(scope_choices.unit),
             "a systemd unit (needs BPF)"},
            {"cgroup", 0, "PATH", option_text, SERVICE(scope_choices.cgroup),
             "all processes in and below a cgroup (needs BPF)"},
            {"executable", 0, "PATH", config_parse_path, SERVICE(executable),
             "the processes that run this file"},
            {"all", 0, NULL, NULL, SERVICE(scope_choices.all), "the whole machine (needs BPF)"},
            {"rate", 0, "HZ", sampling_parse_rate, SERVICE(sampling.rate_hz),
             "samples per CPU second of each thread (19)"},
            {"children", 0, "yes|no", parse_children, SERVICE(sampling),
             "cover an executable's descendants too (yes)"},
            {"kernel", 0, NULL, NULL, SERVICE(sampling.kernel),
             "add kernel frames to the stacks (needs BPF)"},
            {"heap", 0, "[=BYTES]", sampling_parse_heap, SERVICE(sampling.heap_interval_bytes),
             "yes, or the mean bytes between sampled allocations (no)"},
            {"mode", 0, "MODE", sampling_parse_mode, SERVICE(sampling.mode), "cpu or wall (cpu)"},
            {"engine", 0, "NAME", sampling_parse_engine, SERVICE(sampling.engine),
             "auto, signal or bpf (auto)"},
            {"signal", 0, "NAME", sampling_parse_signal, SERVICE(sampling.signal),
             "the timers' signal: auto, prof or urg (auto)"},
            {0},
        },
    .settings_bytes = sizeof(struct service_settings),
    .finish = finish_service,
};

int settings_plan(const struct config *config, struct keeper_plan *plan, struct error *error)
{
    *plan = (struct keeper_plan){0};
    ARRAY_EACH (block, &config->blocks) {
        if (block->section != &service_section)
            continue;
        struct service_plan service = ((const struct service_settings *)block->settings)->plan;
        snprintf(service.name, sizeof service.name, "%s", block->name);
        if (ARRAY_PUSH(&plan->services, service) < 0)
            return error_system(error, -ENOMEM, "cannot list the services");
    }
    const struct history_settings *history = config_find(config, &history_section);
    if (!history)
        return finish_history(&plan->history, error);
    plan->history = *history;
    plan->history.given_directory = NULL;
    return 0;
}

bool settings_plan_unit(const char *unit, struct service_plan *plan)
{
    struct service_settings settings = {.scope_choices.unit = unit};
    if (finish_service(&settings, NULL) < 0)
        return false;
    *plan = settings.plan;
    snprintf(plan->name, sizeof plan->name, "%s", unit);
    for (char *odd = plan->name; *(odd += strspn(odd, HISTORY_NAME_CHARACTERS));)
        *odd = '_';
    return history_name_is_valid(plan->name);
}

struct error settings_describe(const struct service_plan *plan)
{
    static const char *const kinds[] = {[SCOPE_PROCESS] = "executable ",
                                        [SCOPE_CGROUP] = "cgroup ",
                                        [SCOPE_UNIT] = "unit ",
                                        [SCOPE_ALL] = ""};
    struct error text;
    error_set(&text, 0, "%s%s", kinds[plan->scope.kind], plan->scope.name);
    return text;
}

bool settings_are_equal(const struct service_plan *a, const struct service_plan *b)
{
    const struct sampling *x = &a->sampling, *y = &b->sampling;
    return !strcmp(a->name, b->name) && a->scope.kind == b->scope.kind &&
           !strcmp(a->scope.name, b->scope.name) && x->engine == y->engine &&
           x->signal == y->signal && x->rate_hz == y->rate_hz && x->children == y->children &&
           x->kernel == y->kernel && x->wall == y->wall &&
           x->heap_interval_bytes == y->heap_interval_bytes;
}
