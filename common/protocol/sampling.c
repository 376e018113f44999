#include "common/protocol/sampling.h"

#include <errno.h>
#include <string.h>

static const char *const engine_names[] = {
    [ENGINE_AUTO] = "auto", [ENGINE_SIGNAL] = "signal", [ENGINE_BPF] = "bpf", NULL};
static const char *const signal_names[] = {
    [SIGNAL_AUTO] = "auto", [SIGNAL_PROF] = "prof", [SIGNAL_URG] = "urg", NULL};
static const char *const mode_names[] = {[false] = "cpu", [true] = "wall", NULL};

static int parse_name(const char *text, const char *const *names, const char **name,
                      struct error *error)
{
    int index = options_choice(text, names, error);
    if (index < 0)
        return index;
    *name = names[index];
    return 0;
}

int sampling_parse_engine(const char *text, void *field, struct error *error)
{
    return parse_name(text, engine_names, field, error);
}

int sampling_parse_signal(const char *text, void *field, struct error *error)
{
    return parse_name(text, signal_names, field, error);
}

int sampling_parse_mode(const char *text, void *field, struct error *error)
{
    return parse_name(text, mode_names, field, error);
}

int sampling_parse_rate(const char *text, void *field, struct error *error)
{
    return options_number(text, 1, SAMPLING_MAX_HZ, field, error);
}

int sampling_parse_heap(const char *text, void *field, struct error *error)
{
    uint64_t bytes = SAMPLING_DEFAULT_HEAP_BYTES;
    int result = text ? option_size(text, &bytes, error) : 0;
    if (result < 0)
        return result;
    if (bytes > 1 << 30)
        return error_set(error, -EINVAL, "the distance between samples is at most 1G");
    *(uint32_t *)field = bytes;
    return 0;
}

int sampling_parse_title(const char *text, void *field, struct error *error)
{
    if (strlen(text) > SAMPLING_MAX_TITLE_BYTES)
        return error_set(error, -EINVAL, "a title has at most %d bytes", SAMPLING_MAX_TITLE_BYTES);
    *(const char **)field = text;
    return 0;
}

#define FIELD(name) offsetof(struct sampling_choices, name)

const struct option_spec sampling_options[] = {
    {"rate", 'r', "HZ", sampling_parse_rate, FIELD(rate_hz),
     "samples per CPU second of each thread (250)"},
    {"mode", 0, "MODE", sampling_parse_mode, FIELD(mode),
     "wall adds the time spent waiting: cpu or wall (cpu)"},
    {"heap", 0, "[=BYTES]", sampling_parse_heap, FIELD(heap_interval_bytes),
     "sample allocations too, one in so many bytes (512K)"},
    {"no-heap", 0, NULL, option_flag, FIELD(no_heap), "leave allocations out"},
    {"children", 0, NULL, option_flag, FIELD(children), "cover present and future descendants"},
    {"no-children", 0, NULL, option_flag, FIELD(no_children), "cover the process alone"},
    {"kernel", 0, NULL, option_flag, FIELD(kernel), "add kernel frames to the stacks (needs BPF)"},
    {"engine", 0, "NAME", sampling_parse_engine, FIELD(engine), "auto, signal or bpf (auto)"},
    {"signal", 0, "NAME", sampling_parse_signal, FIELD(signal),
     "the timers' signal: auto, prof or urg (auto)"},
    {"title", 't', "TEXT", sampling_parse_title, FIELD(title), "a title for the recording"},
    {0},
};

struct sampling sampling_resolve(struct sampling defaults, const struct sampling_choices *choices)
{
    struct sampling sampling = defaults;
    if (choices->engine)
        sampling.engine = options_choice(choices->engine, engine_names, NULL);
    if (choices->signal)
        sampling.signal = options_choice(choices->signal, signal_names, NULL);
    if (choices->mode)
        sampling.wall = options_choice(choices->mode, mode_names, NULL);
    if (choices->rate_hz)
        sampling.rate_hz = choices->rate_hz;
    sampling.children = (defaults.children || choices->children) && !choices->no_children;
    sampling.kernel |= choices->kernel;
    if (choices->heap_interval_bytes || choices->no_heap)
        sampling.heap_interval_bytes = choices->no_heap ? 0 : choices->heap_interval_bytes;
    return sampling;
}
