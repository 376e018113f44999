#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/format/gzip.h"
#include "common/format/pprof_rows.h"
#include "common/format/writers.h"
#include "common/profile/limits.h"
#include "common/profile/metric.h"
#include "common/profile/timeline.h"
#include "common/view/amount.h"
#include "common/view/heading.h"

#define MAX_ROW_OVERHEAD_BYTES 256

struct packer {
    const struct profile *profile;
    struct string_pool strings; /* the profile's, and a few more */
    struct pprof_rows *rows;
    uint32_t executable;    /* the module that must be the first mapping */
    uint64_t *location_ids; /* by frame; 0 for one that no node has */
    ARRAY(uint64_t) stack;
    int64_t own_keys[3];
    struct rounding rounding;
    int failure;
};

static void pack(struct packer *packer, const Pprof__Profile *part)
{
    pprof_rows_add(packer->rows, part);
}

static int64_t word(struct packer *packer, const char *text)
{
    return string_pool_intern(&packer->strings, text);
}

static uint64_t mapping_id(const struct packer *packer, uint32_t module)
{
    if (module == PROFILE_NONE)
        return 0;
    return 1 + (module == packer->executable ? 0 : module == 0 ? packer->executable : module);
}

/* 0 where addresses are those of the ELF file; offsets in it need a mapping that lies elsewhere. */
static uint64_t mapping_start(const struct profile *profile, uint32_t module)
{
    return module != PROFILE_NONE && profile->modules.items[module].by_offset ? 0x10000000 : 0;
}

/* The first module that is neither a library nor a pseudo-file such as [vdso]. */
static uint32_t find_executable(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const char *name = profile_module_name(profile, i);
        if (*name && *name != '[' && !strstr(name, ".so"))
            return i;
    }
    return 0;
}

static bool weighs_heap(const struct profile *profile)
{
    return profile->recording.reweighed && metric_is_heap(profile);
}

static void pack_type(struct packer *packer, const char *name, const char *unit)
{
    Pprof__ValueType type = {MESSAGE(value_type), word(packer, name), word(packer, unit)};
    pack(packer, ONE_ROW(sample_type, &type));
}

static void pack_types(struct packer *packer)
{
    const struct profile_recording *recording = &packer->profile->recording;
    char metric[128];
    snprintf(metric, sizeof metric, "%s", profile_metric(packer->profile));
    for (char *dash = metric; (dash = strchr(dash, '-'));)
        *dash = '_';
    const char *unit =
        recording->unit == UNIT_SAMPLES ? "count" : amount_unit_name(packer->profile);
    Pprof__ValueType period = {MESSAGE(value_type), 0, word(packer, unit)};
    Pprof__Profile header = {
        MESSAGE(profile), .time_nanos = (int64_t)recording->start_unix_ns,
        .duration_nanos = (int64_t)recording->duration_ns, .period_type = &period,
        .period = (int64_t)(profile_grain(packer->profile) / amount_unit_weight(packer->profile))};
    if (weighs_heap(packer->profile)) {
        pack_type(packer, "alloc_objects", "count");
        pack_type(packer, "alloc_space", unit);
        pack_type(packer, "inuse_objects", "count");
        pack_type(packer, "inuse_space", unit);
        period.type = word(packer, "space");
        header.default_sample_type =
            word(packer, recording->weighing == WEIGH_HEAP_LIVE ? "inuse_space" : "alloc_space");
    } else {
        if (recording->unit == UNIT_NANOSECONDS)
            pack_type(packer, "samples", "count");
        pack_type(packer, metric, unit);
        period.type = word(packer, metric);
    }
    pack(packer, &header);
}

static void pack_locations(struct packer *packer, uint64_t *limits)
{
    const struct profile *profile = packer->profile;
    ARRAY_EACH (node, &profile->nodes)
        packer->location_ids[node->frame] = 1;
    Pprof__Line lines[LIMIT_INLINE_DEPTH], *line_list[LIMIT_INLINE_DEPTH];
    for (uint32_t i = 0, count = 0; i < profile->frames.count; i++) {
        if (!packer->location_ids[i])
            continue;
        const struct profile_frame *frames = profile->frames.items;
        Pprof__Location location = {MESSAGE(location), packer->location_ids[i] = ++count,
                                    mapping_id(packer, frames[i].module),
                                    mapping_start(profile, frames[i].module) + frames[i].address,
                                    .line = line_list};
        for (uint32_t at = i; at != PROFILE_NONE && location.n_line < LIMIT_INLINE_DEPTH;
             at = frames[at].inlined_into, location.n_line++) {
            line_list[location.n_line] = &lines[location.n_line];
            lines[location.n_line] =
                (Pprof__Line){MESSAGE(line), frames[at].function + 1ULL, frames[at].line};
        }
        limits[location.mapping_id] = MAX(limits[location.mapping_id], location.address + 1);
        pack(packer, ONE_ROW(location, &location));
    }
}

static void pack_code(struct packer *packer, const uint64_t *limits)
{
    const struct profile *profile = packer->profile;
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        uint32_t row = (uint32_t)mapping_id(packer, i) - 1;
        const struct profile_module *module = &profile->modules.items[row];
        Pprof__Mapping mapping = {MESSAGE(mapping),
                                  .id = i + 1,
                                  .memory_start = mapping_start(profile, row),
                                  .memory_limit =
                                      MAX(limits[i + 1], mapping_start(profile, row) + 1),
                                  .filename = module->path,
                                  .build_id = module->build_id,
                                  .has_functions = true,
                                  .has_filenames = true,
                                  .has_line_numbers = true,
                                  .has_inline_frames = true};
        pack(packer, ONE_ROW(mapping, &mapping));
    }
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        const struct profile_function *row = &profile->functions.items[i];
        Pprof__Function function = {MESSAGE(function), i + 1, row->name, row->system_name,
                                    row->file};
        pack(packer, ONE_ROW(function, &function));
    }
}

/* A program's label gets a `_` at its end if it has the key of one of these. */
static const char *const own_keys[] = {"thread", "tid", "pid"};

static int64_t label_key(struct packer *packer, uint32_t key)
{
    for (size_t i = 0; i < LENGTH(own_keys); i++) {
        char other[16];
        if (key == packer->own_keys[i])
            return snprintf(other, sizeof other, "%s_", own_keys[i]), word(packer, other);
    }
    return key;
}

static void pack_sample(struct packer *packer, uint32_t node, uint32_t set, int64_t *values,
                        size_t value_count)
{
    const struct profile *profile = packer->profile;
    const struct profile_node *nodes = profile->nodes.items;
    packer->stack.count = 0;
    for (uint32_t at = node; at != PROFILE_NONE && !packer->failure; at = nodes[at].parent)
        packer->failure = ARRAY_PUSH(&packer->stack, packer->location_ids[nodes[at].frame]);
    const struct profile_thread *thread = &profile->threads.items[nodes[node].thread];
    int32_t pid = profile->processes.items[thread->process].pid;
    Pprof__Label labels[LENGTH(own_keys) + LIMIT_LABELS], *list[LENGTH(labels)];
    size_t count = 0;
    if (pid) {
        labels[count++] = (Pprof__Label){MESSAGE(label), packer->own_keys[0], .str = thread->name};
        labels[count++] = (Pprof__Label){MESSAGE(label), packer->own_keys[1], .num = thread->tid};
        labels[count++] = (Pprof__Label){MESSAGE(label), packer->own_keys[2], .num = pid};
    }
    for (; set && count < LENGTH(labels); set = profile->labels.items[set - 1].rest) {
        const struct profile_label *label = &profile->labels.items[set - 1];
        labels[count++] =
            (Pprof__Label){MESSAGE(label), label_key(packer, label->key), label->value};
    }
    for (size_t i = 0; i < count; i++)
        list[i] = &labels[i];
    Pprof__Sample sample = {MESSAGE(sample),
                            .n_location_id = packer->stack.count,
                            .location_id = packer->stack.items,
                            .n_value = value_count,
                            .value = values,
                            .n_label = count,
                            .label = list};
    pprof_rows_add_within(packer->rows, ONE_ROW(sample, &sample),
                          (packer->stack.count + 3 * count) * PPROF_MAX_VARINT_BYTES +
                              MAX_ROW_OVERHEAD_BYTES);
}

static void pack_weight(struct packer *packer, uint32_t node, uint32_t set, uint64_t weight)
{
    if (!weight)
        return;
    int64_t values[] = {(int64_t)rounding_next(&packer->rounding, weight), (int64_t)weight};
    pack_sample(packer, node, set, values,
                packer->profile->recording.unit == UNIT_NANOSECONDS ? 2 : 1);
}

static void pack_weights(struct packer *packer)
{
    const struct profile *profile = packer->profile;
    AUTO_FREE uint64_t *labelled = calloc(profile->nodes.count + 1, sizeof *labelled);
    if (!labelled) {
        packer->failure = -ENOMEM;
        return;
    }
    ARRAY_EACH (portion, &profile->portions) {
        if (!portion->labels || !profile_weighs_state(profile, portion->state))
            continue;
        uint64_t weight = MIN(portion->time_ns, profile->nodes.items[portion->node].self_ns -
                                                    labelled[portion->node]);
        labelled[portion->node] += weight;
        pack_weight(packer, portion->node, portion->labels, weight);
    }
    for (uint32_t i = 0; i < profile->nodes.count && !packer->failure; i++)
        pack_weight(packer, i, 0,
                    profile->nodes.items[i].self_ns - (profile->portions.count ? labelled[i] : 0));
}

static void pack_samples(struct packer *packer)
{
    for (size_t i = 0; i < LENGTH(own_keys); i++)
        packer->own_keys[i] = word(packer, own_keys[i]);
    if (weighs_heap(packer->profile)) {
        ARRAY_EACH (site, &packer->profile->heap_sites)
            pack_sample(packer, site->node, 0,
                        (int64_t[]){(int64_t)site->allocated_count, (int64_t)site->allocated_bytes,
                                    (int64_t)site->live_count, (int64_t)site->live_bytes},
                        4);
    } else {
        pack_weights(packer);
    }
    ARRAY_FREE(&packer->stack);
}

/* The ledger and the notes, which `pprof -comments` shows. */
static void pack_comments(struct packer *packer)
{
    AUTO_FREE char *text = heading_text(packer->profile);
    if (!text)
        packer->failure = -ENOMEM;
    for (char *rest = text; rest && *rest;) {
        int64_t line = word(packer, strsep(&rest, "\n"));
        pack(packer, ONE_ROW(comment, line));
    }
}

static void pack_strings(struct packer *packer)
{
    for (uint32_t i = 0; i < string_pool_count(&packer->strings); i++) {
        ProtobufCBinaryData text = {string_pool_length(&packer->strings, i),
                                    (uint8_t *)string_pool_text(&packer->strings, i)};
        pack(packer, ONE_ROW(string_table, text));
    }
}

int pprof_pack(struct pprof_rows *rows, const struct profile *profile)
{
    AUTO_FREE uint64_t *location_ids = calloc(profile->frames.count + 1, sizeof *location_ids);
    AUTO_FREE uint64_t *limits = calloc(profile->modules.count + 1, sizeof *limits);
    struct packer packer = {profile, .rows = rows, .executable = find_executable(profile),
                            .location_ids = location_ids,
                            .rounding = rounding_start(amount_count_weight(profile))};
    if (!location_ids || !limits || string_pool_copy(&packer.strings, &profile->strings) < 0)
        return -ENOMEM;
    pack_types(&packer);
    pack_locations(&packer, limits);
    pack_code(&packer, limits);
    pack_samples(&packer);
    pack_comments(&packer);
    pack_strings(&packer);
    int result = packer.failure ?: packer.strings.failure ?: rows->failure;
    string_pool_deinit(&packer.strings);
    return result;
}

int pprof_write(FILE *stream, const struct profile *profile, const struct format_options *options,
                struct error *error)
{
    (void)options, (void)error;
    struct pprof_rows rows = {0};
    int result =
        pprof_pack(&rows, profile) ?: gzip_write(stream, rows.bytes.items, rows.bytes.count);
    ARRAY_FREE(&rows.bytes);
    return result;
}
