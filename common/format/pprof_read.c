#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/pprof_message.h"
#include "common/format/readers.h"
#include "common/profile/labels.h"
#include "common/profile/limits.h"

struct reader {
    struct profile *profile;
    struct error *error;
    struct pprof_message message;
    uint32_t *strings; /* the profile's id of each in the table */
    bool bad_string;
    struct map mappings, functions; /* an id to its row in the message */
    struct map locations;           /* an id to a frame */
    struct map threads, processes, labels;
    size_t value, count_value; /* which of a sample's values; the latter may be SIZE_MAX */
    uint64_t scale, sum;
};

static const struct unit {
    const char *name;
    enum profile_unit unit;
    uint64_t scale;
} units[] = {
    {"nanoseconds", UNIT_NANOSECONDS, 1},
    {"ns", UNIT_NANOSECONDS, 1},
    {"microseconds", UNIT_NANOSECONDS, NS_PER_US},
    {"us", UNIT_NANOSECONDS, NS_PER_US},
    {"milliseconds", UNIT_NANOSECONDS, NS_PER_MS},
    {"ms", UNIT_NANOSECONDS, NS_PER_MS},
    {"seconds", UNIT_NANOSECONDS, NS_PER_S},
    {"bytes", UNIT_BYTES, 1},
    {"kilobytes", UNIT_BYTES, 1 << 10},
    {"megabytes", UNIT_BYTES, 1 << 20},
    {NULL, UNIT_SAMPLES, 1},
};

static int refuse(const struct reader *reader, const char *problem)
{
    return error_set(reader->error, -EBADMSG, "the pprof profile is cut off or damaged: %s",
                     problem);
}

static uint32_t string_at(struct reader *reader, int64_t index)
{
    bool valid = (uint64_t)index < reader->message.header->n_string_table;
    reader->bad_string |= !valid;
    return valid ? reader->strings[index] : 0;
}

static const char *text_at(struct reader *reader, int64_t index)
{
    return profile_text(reader->profile, string_at(reader, index));
}

static int read_strings(struct reader *reader)
{
    const Pprof__Profile *header = reader->message.header;
    if (!header->n_string_table || header->string_table[0].len || !header->n_sample_type)
        return refuse(reader, "it lacks its sample types, or strings that begin with an empty one");
    reader->strings = calloc(header->n_string_table, sizeof *reader->strings);
    for (size_t i = 0; reader->strings && i < header->n_string_table; i++)
        reader->strings[i] = string_pool_intern_bytes(&reader->profile->strings,
                                                      (char *)header->string_table[i].data,
                                                      header->string_table[i].len);
    return reader->strings ? 0 : -ENOMEM;
}

static const struct unit *unit_of(struct reader *reader, const Pprof__ValueType *type)
{
    const struct unit *unit = units;
    while (unit->name && strcasecmp(unit->name, text_at(reader, type->unit)) != 0)
        unit++;
    return unit;
}

static int choose_value(struct reader *reader, const char *metric)
{
    const Pprof__Profile *header = reader->message.header;
    const char *wanted = !metric ? text_at(reader, header->default_sample_type)
                         : strcmp(metric, "heap-live") == 0      ? "inuse_space"
                         : strcmp(metric, "heap-allocated") == 0 ? "alloc_space"
                                                                 : metric;
    struct error list = {""};
    reader->value = reader->count_value = SIZE_MAX;
    for (size_t i = 0; i < header->n_sample_type; i++) {
        const char *type = text_at(reader, header->sample_type[i]->type);
        reader->value = strcasecmp(type, wanted) == 0 ? i : reader->value;
        reader->count_value = strcmp(type, "samples") == 0 ? i : reader->count_value;
        error_set(&list, 0, "%s%s%s", list.message, i ? ", " : "", type);
    }
    if (reader->value == SIZE_MAX && metric)
        return error_set(reader->error, -ENOENT, "it has no metric '%s', only %s", metric,
                         list.message);
    reader->value = MIN(reader->value, header->n_sample_type - 1);
    return 0;
}

static void read_recording(struct reader *reader)
{
    const Pprof__Profile *header = reader->message.header;
    struct profile_recording *recording = &reader->profile->recording;
    const struct unit *unit = unit_of(reader, header->sample_type[reader->value]);
    const struct unit *period_unit =
        header->period_type ? unit_of(reader, header->period_type) : unit;
    reader->scale = unit->scale;
    recording->unit = unit->unit;
    recording->metric = string_at(reader, header->sample_type[reader->value]->type);
    bool has_period = unit->name && period_unit->unit == unit->unit && header->period > 0 &&
                      (uint64_t)header->period <= LIMIT_WEIGHT / period_unit->scale;
    recording->period_ns = has_period ? (uint64_t)header->period * period_unit->scale : !unit->name;
    if ((uint64_t)header->time_nanos <= INT64_MAX - LIMIT_WEIGHT)
        recording->start_unix_ns = (uint64_t)header->time_nanos;
    if ((uint64_t)header->duration_nanos <= LIMIT_WEIGHT)
        recording->duration_ns = (uint64_t)header->duration_nanos;
}

static int add_id(const struct reader *reader, struct map *index, uint64_t id, size_t row)
{
    if (!id || map_get(index, id) != MAP_ABSENT)
        return refuse(reader, "an id is zero or occurs twice");
    return row >= LIMIT_ROWS ? limits_refuse_rows("rows in a table", reader->error)
                             : map_put(index, id, (uint32_t)row);
}

static int read_code(struct reader *reader)
{
    const Pprof__Profile *header = reader->message.header;
    int result = 0;
    for (size_t i = 0; !result && i < header->n_mapping; i++) {
        /* A mapping at 0 is no process's: its addresses are the ELF file's own already. */
        const Pprof__Mapping *mapping = header->mapping[i];
        struct profile_module module = {string_at(reader, mapping->filename),
                                        string_at(reader, mapping->build_id),
                                        .by_offset = mapping->memory_start != 0};
        result = add_id(reader, &reader->mappings, mapping->id, i)
                     ?: ARRAY_PUSH(&reader->profile->modules, module);
    }
    for (size_t i = 0; !result && i < header->n_function; i++)
        result = add_id(reader, &reader->functions, header->function[i]->id, i);
    return result;
}

/* `source` is NULL for a location that was never given a name. */
static uint32_t intern_function(struct reader *reader, const Pprof__Function *source,
                                const struct profile_frame *frame)
{
    struct profile *profile = reader->profile;
    struct profile_function function = {.module = frame->module};
    if (source) {
        function.system_name = string_at(reader, source->system_name);
        function.name = string_at(reader, source->name) ?: function.system_name;
        function.system_name = function.system_name == function.name ? 0 : function.system_name;
        function.file = string_at(reader, source->filename);
    }
    const char *module = profile_module_name(profile, frame->module);
    bool in_kernel = strncmp(module, "[kernel", strlen("[kernel")) == 0;
    if (!function.name) {
        char name[NAME_MAX + 32];
        snprintf(name, sizeof name, "%.*s+0x%" PRIx64, NAME_MAX, *module ? module : "[unknown]",
                 frame->address);
        function.name = string_pool_intern(&profile->strings, name);
    }
    function.kind = import_kind_of(profile_text(profile, function.name));
    function.kind = in_kernel && function.kind == FUNCTION_NAMED ? FUNCTION_KERNEL : function.kind;
    return profile_intern_function(profile, &function);
}

static int read_location(struct reader *reader, const Pprof__Location *location)
{
    const Pprof__Profile *header = reader->message.header;
    struct profile_frame frame = {location->address,
                                  map_get(&reader->mappings, location->mapping_id),
                                  .inlined_into = PROFILE_NONE};
    if (frame.module != PROFILE_NONE)
        frame.address += header->mapping[frame.module]->file_offset -
                         header->mapping[frame.module]->memory_start;
    for (size_t i = location->n_line ?: 1; i-- > 0;) {
        const Pprof__Function *source = NULL;
        if (location->n_line) {
            uint32_t row = map_get(&reader->functions, location->line[i]->function_id);
            if (row == MAP_ABSENT)
                return refuse(reader, "a line lacks its function");
            source = header->function[row];
            frame.line = (uint32_t)MIN(MAX(location->line[i]->line, 0), UINT32_MAX);
        }
        frame.function = intern_function(reader, source, &frame);
        frame.inlined_into = frame.function == PROFILE_NONE
                                 ? PROFILE_NONE
                                 : profile_intern_named_frame(reader->profile, &frame);
        if (frame.inlined_into == PROFILE_NONE)
            return -ENOMEM;
    }
    return add_id(reader, &reader->locations, location->id, frame.inlined_into);
}

/* The process and thread of import_begin serve the first that are met. */
static uint32_t intern_process(struct reader *reader, int32_t pid)
{
    struct profile *profile = reader->profile;
    uint32_t row = map_get(&reader->processes, (uint32_t)pid);
    if (row != MAP_ABSENT)
        return row;
    struct profile_process process = {pid, .name = profile->processes.items[0].name};
    row = (uint32_t)(profile->processes.count = reader->processes.count);
    bool failed = ARRAY_PUSH(&profile->processes, process) < 0 ||
                  map_put(&reader->processes, (uint32_t)pid, row) < 0;
    return failed ? PROFILE_NONE : row;
}

/* From the labels that profd itself writes. PROFILE_NONE when memory is short. */
static uint32_t thread_of(struct reader *reader, const Pprof__Sample *sample)
{
    struct profile *profile = reader->profile;
    int32_t pid = 0;
    struct profile_thread thread = {0};
    for (size_t i = 0; i < sample->n_label; i++) {
        const char *key = text_at(reader, sample->label[i]->key);
        if (strcmp(key, "thread") == 0)
            thread.name = string_at(reader, sample->label[i]->str);
        else if (strcmp(key, "tid") == 0)
            thread.tid = (int32_t)sample->label[i]->num;
        else if (strcmp(key, "pid") == 0)
            pid = (int32_t)sample->label[i]->num;
    }
    thread.process = intern_process(reader, pid);
    if (thread.process == PROFILE_NONE)
        return PROFILE_NONE;
    for (uint64_t key = map_key(thread.process, (uint32_t)thread.tid) +
                        thread.name * UINT64_C(0x9e3779b97f4a7c15);
         ; key++) {
        uint32_t row = map_get(&reader->threads, key);
        if (row == MAP_ABSENT) {
            row = (uint32_t)(profile->threads.count = reader->threads.count);
            bool failed = ARRAY_PUSH(&profile->threads, thread) < 0 ||
                          map_put(&reader->threads, key, row) < 0;
            return failed ? PROFILE_NONE : row;
        }
        const struct profile_thread *old = &profile->threads.items[row];
        if (old->process == thread.process && old->tid == thread.tid && old->name == thread.name)
            return row;
    }
}

static int weigh(struct reader *reader, const Pprof__Sample *sample, uint64_t *weight)
{
    struct profile_recording *recording = &reader->profile->recording;
    if (sample->n_value != reader->message.header->n_sample_type)
        return refuse(reader, "a sample has the wrong number of values");
    if (sample->value[reader->value] < 0)
        return error_set(reader->error, -EBADMSG,
                         "it has negative values, as a difference of profiles does; give the two "
                         "profiles to `profctl diff` instead");
    if ((uint64_t)sample->value[reader->value] > (LIMIT_WEIGHT - reader->sum) / reader->scale)
        return limits_refuse_weight(reader->error);
    *weight = (uint64_t)sample->value[reader->value] * reader->scale;
    reader->sum += *weight;
    uint64_t count = reader->count_value != SIZE_MAX ? (uint64_t)sample->value[reader->count_value]
                     : recording->period_ns          ? *weight / recording->period_ns
                                                     : 1;
    recording->sample_count += MIN(count, *weight);
    return 0;
}

static int read_labels(struct reader *reader, const Pprof__Sample *sample,
                       struct profile_portion portion)
{
    struct profile *profile = reader->profile;
    for (size_t i = 0; i < sample->n_label; i++) {
        const Pprof__Label *label = sample->label[i];
        if (!label->str || strcmp(text_at(reader, label->key), "thread") == 0)
            continue;
        portion.labels = labels_add(profile, &reader->labels, portion.labels,
                                    string_at(reader, label->key), string_at(reader, label->str));
        if (portion.labels == PROFILE_NONE)
            return -ENOMEM;
    }
    if (profile->labels.count > LIMIT_ROWS || profile->portions.count == LIMIT_ROWS)
        return limits_refuse_rows("labels", reader->error);
    return portion.labels ? ARRAY_PUSH(&profile->portions, portion) : 0;
}

static int read_sample(struct reader *reader, const Pprof__Sample *sample)
{
    struct profile *profile = reader->profile;
    uint64_t weight = 0;
    int result = weigh(reader, sample, &weight);
    if (result < 0 || !weight)
        return result;
    uint32_t thread = thread_of(reader, sample), node = PROFILE_NONE;
    for (size_t i = sample->n_location_id ?: 1; i-- > 0;) {
        uint32_t frame = sample->n_location_id
                             ? map_get(&reader->locations, sample->location_id[i])
                             : profile_intern_label(profile, "[unknown]", FUNCTION_UNNAMED);
        if (frame == MAP_ABSENT)
            return refuse(reader, "a sample lacks one of its locations");
        node = thread == PROFILE_NONE ? thread : profile_intern_node(profile, thread, node, frame);
        if (node == PROFILE_NONE)
            return -ENOMEM;
        if (profile->nodes.count > LIMIT_ROWS)
            return limits_refuse_rows("nodes", reader->error);
    }
    profile->nodes.items[node].self_ns += weight;
    return read_labels(reader, sample, (struct profile_portion){node, .time_ns = weight});
}

static int read_message(struct reader *reader, const struct import_options *options)
{
    struct profile *profile = reader->profile;
    const Pprof__Profile *header = reader->message.header;
    int result = import_begin(profile, "pprof", options->name) ?: read_strings(reader)
                     ?: choose_value(reader, options->metric) ?: read_code(reader);
    if (result < 0)
        return result;
    read_recording(reader);
    uint32_t usual_name = profile->threads.items[0].name;
    if (profile->modules.count && *profile_module_name(profile, 0))
        profile->processes.items[0].name =
            string_pool_intern(&profile->strings, profile_module_name(profile, 0));
    for (size_t i = 0; !result && i < header->n_location; i++)
        result = read_location(reader, header->location[i]);

    Pprof__Sample *sample;
    while (!result && (result = pprof_message_next(&reader->message, &sample)) > 0)
        result = read_sample(reader, sample);
    if (profile->threads.count == 1 && !profile->threads.items[0].name)
        profile->threads.items[0].name = usual_name;
    if (!profile->recording.period_ns)
        profile->recording.period_ns = reader->sum / (profile->recording.sample_count ?: 1) ?: 1;
    return result ?: reader->bad_string ? refuse(reader, "a string is missing") : 0;
}

int pprof_read(struct profile *profile, const void *bytes, size_t length,
               const struct import_options *options, struct error *warning, struct error *error)
{
    (void)warning;
    struct reader reader = {profile, error};
    refuse(&reader, "its protobuf does not parse"); /* unless a later failure knows better */
    int result =
        pprof_message_init(&reader.message, bytes, length) ?: read_message(&reader, options);
    if (!result)
        error_set(error, 0, "%s", "");
    pprof_message_deinit(&reader.message);
    free(reader.strings);
    struct map *maps[] = {&reader.mappings, &reader.functions, &reader.locations,
                          &reader.threads,  &reader.processes, &reader.labels};
    for (size_t i = 0; i < LENGTH(maps); i++)
        map_deinit(maps[i]);
    return result;
}
