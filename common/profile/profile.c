#include "common/profile/profile.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"

#define EACH_TABLE(action)                                                                         \
    action(processes) action(threads) action(modules) action(functions) action(frames)             \
        action(nodes) action(samples) action(labels) action(portions) action(waits)                \
            action(markers) action(counters) action(heap_sites) action(allocations) action(losses) \
                action(notes)

void profile_drop_indexes(struct profile *profile)
{
    map_deinit(&profile->frame_index);
    map_deinit(&profile->node_index);
}

void profile_deinit(struct profile *profile)
{
#define FREE_TABLE(table) ARRAY_FREE(&profile->table);
    EACH_TABLE(FREE_TABLE)
    string_pool_deinit(&profile->strings);
    map_deinit(&profile->function_index);
    profile_drop_indexes(profile);
    *profile = (struct profile){0};
}

int profile_copy(struct profile *copy, const struct profile *profile)
{
    *copy = (struct profile){.recording = profile->recording};
    bool failed = string_pool_copy(&copy->strings, &profile->strings) < 0 ||
                  map_copy(&copy->function_index, &profile->function_index) < 0;
#define COPY_TABLE(table) failed = failed || ARRAY_COPY(&copy->table, &profile->table) < 0;
    EACH_TABLE(COPY_TABLE)
    if (failed)
        profile_deinit(copy);
    return failed ? -ENOMEM : 0;
}

/* Appends a row and files it under a key. Its index, or PROFILE_NONE. */
#define ADD_ROW(table, index, key, row)                                                            \
    ((table)->count >= PROFILE_MAX_ROWS || ARRAY_RESERVE(table, (table)->count + 1) < 0 ||         \
             map_put(index, key, (uint32_t)(table)->count) < 0                                     \
         ? PROFILE_NONE                                                                            \
         : ((table)->items[(table)->count] = (row), (uint32_t)(table)->count++))

_Static_assert(sizeof(struct profile_function) == 20 && sizeof(struct profile_frame) == 24,
               "rows that are compared by their bytes must have no padding");

uint32_t profile_intern_function(struct profile *profile, const struct profile_function *function)
{
    struct profile_function row = *function;
    uint64_t key;
    uint32_t found =
        hash_find_row(&profile->function_index, profile->functions.items, &row, sizeof row, &key);
    return found != MAP_ABSENT ? found
                               : ADD_ROW(&profile->functions, &profile->function_index, key, row);
}

uint32_t profile_intern_named_frame(struct profile *profile, const struct profile_frame *frame)
{
    struct profile_frame row = *frame;
    uint64_t key;
    uint32_t found =
        hash_find_row(&profile->frame_index, profile->frames.items, &row, sizeof row, &key);
    return found != MAP_ABSENT ? found : ADD_ROW(&profile->frames, &profile->frame_index, key, row);
}

/* The frame, or PROFILE_NONE and the key that it would get. */
static uint32_t probe_frame(const struct profile *profile, uint32_t module, uint64_t address,
                            uint64_t *key)
{
    for (*key = address + module * UINT64_C(0xd6e8feb86659fd93);; ++*key) {
        uint32_t found = map_get(&profile->frame_index, *key);
        if (found == MAP_ABSENT)
            return PROFILE_NONE;
        const struct profile_frame *frame = &profile->frames.items[found];
        if (frame->address == address && frame->module == module)
            return found;
    }
}

uint32_t profile_find_frame(const struct profile *profile, uint32_t module, uint64_t address)
{
    uint64_t key;
    return probe_frame(profile, module, address, &key);
}

uint32_t profile_intern_frame(struct profile *profile, uint32_t module, uint64_t address)
{
    uint64_t key;
    uint32_t found = probe_frame(profile, module, address, &key);
    struct profile_frame row = {address, module, PROFILE_NONE, 0, PROFILE_NONE};
    return found != PROFILE_NONE ? found
                                 : ADD_ROW(&profile->frames, &profile->frame_index, key, row);
}

uint32_t profile_intern_label(struct profile *profile, const char *name,
                              enum profile_function_kind kind)
{
    struct profile_function function = {
        .name = string_pool_intern(&profile->strings, name), .module = PROFILE_NONE, .kind = kind};
    struct profile_frame frame = {.module = PROFILE_NONE,
                                  .function = profile_intern_function(profile, &function),
                                  .inlined_into = PROFILE_NONE};
    if (frame.function == PROFILE_NONE || (*name && !function.name))
        return PROFILE_NONE;
    return profile_intern_named_frame(profile, &frame);
}

/* A parent implies its thread, so the key is exact: roots take the numbers that no row can have. */
static uint64_t node_key(uint32_t thread, uint32_t parent, uint32_t frame)
{
    return map_key(parent == PROFILE_NONE ? PROFILE_MAX_ROWS + thread : parent, frame);
}

/* Most nodes have one child. Keeping it out of the index saves a cache miss and a slot for each. */
uint32_t profile_find_node(const struct profile *profile, uint32_t thread, uint32_t parent,
                           uint32_t frame)
{
    if (parent != PROFILE_NONE) {
        uint32_t first = profile->nodes.items[parent].first_child;
        if (!first)
            return PROFILE_NONE;
        if (profile->nodes.items[first].frame == frame)
            return first;
    }
    return map_get(&profile->node_index, node_key(thread, parent, frame));
}

uint32_t profile_intern_node(struct profile *profile, uint32_t thread, uint32_t parent,
                             uint32_t frame)
{
    uint32_t found = profile_find_node(profile, thread, parent, frame);
    if (found != PROFILE_NONE)
        return found;
    struct profile_node row = {.parent = parent, .frame = frame, .thread = thread};
    if (parent == PROFILE_NONE || profile->nodes.items[parent].first_child)
        return ADD_ROW(&profile->nodes, &profile->node_index, node_key(thread, parent, frame), row);
    if (profile->nodes.count >= PROFILE_MAX_ROWS || ARRAY_PUSH(&profile->nodes, row) < 0)
        return PROFILE_NONE;
    return profile->nodes.items[parent].first_child = (uint32_t)profile->nodes.count - 1;
}

int profile_add_note(struct profile *profile, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return -ENOMEM;
    uint32_t note = string_pool_intern(&profile->strings, text);
    free(text);
    if (!note)
        return length ? -ENOMEM : 0;
    ARRAY_EACH (old, &profile->notes)
        if (*old == note)
            return 0;
    return ARRAY_PUSH(&profile->notes, note);
}

void profile_sum_totals(struct profile *profile)
{
    struct profile_node *nodes = profile->nodes.items;
    for (size_t i = 0; i < profile->nodes.count; i++)
        nodes[i].total_ns = nodes[i].self_ns;
    for (size_t i = profile->nodes.count; i-- > 0;)
        if (nodes[i].parent != PROFILE_NONE)
            nodes[nodes[i].parent].total_ns += nodes[i].total_ns;
}

uint64_t profile_weight(const struct profile *profile)
{
    uint64_t weight = 0;
    ARRAY_EACH (node, &profile->nodes)
        weight += node->self_ns;
    return weight;
}

double profile_allocation_variance(const struct profile_allocation *allocation)
{
    uint64_t weight = allocation->weight_bytes, size = allocation->size_bytes;
    return weight > size ? (double)weight * (double)(weight - size) : 0;
}

uint64_t profile_sample_weight(const struct profile *profile, const struct profile_sample *sample)
{
    uint64_t weight;
    return __builtin_mul_overflow(sample->periods, profile_grain(profile), &weight) ? UINT64_MAX
                                                                                    : weight;
}

const char *profile_module_name(const struct profile *profile, uint32_t module)
{
    if (module == PROFILE_NONE)
        return "";
    return basename(profile_text(profile, profile->modules.items[module].path));
}

bool profile_is_unsampled(const struct profile *profile, uint32_t function)
{
    return profile->functions.items[function].kind == FUNCTION_SYNTHETIC &&
           strcmp(profile_function_name(profile, function), PROFILE_UNSAMPLED) == 0;
}

const char *profile_function_place(const struct profile *profile, uint32_t function)
{
    const struct profile_function *row = &profile->functions.items[function];
    if (row->module == PROFILE_NONE && row->kind == FUNCTION_KERNEL)
        return "kernel";
    return profile_module_name(profile, row->module);
}

const char *profile_metric(const struct profile *profile)
{
    static const char *const usual[] = {
        [UNIT_NANOSECONDS] = "cpu", [UNIT_SAMPLES] = "samples", [UNIT_BYTES] = "space"};
    const struct profile_recording *recording = &profile->recording;
    return recording->metric ? profile_text(profile, recording->metric) : usual[recording->unit];
}

size_t profile_bytes(const struct profile *profile)
{
    size_t slots = profile->strings.index.capacity + profile->function_index.capacity +
                   profile->frame_index.capacity + profile->node_index.capacity;
    size_t bytes = slots * sizeof(struct map_slot);
#define ADD_BYTES(table) bytes += profile->table.capacity * sizeof *profile->table.items;
    EACH_TABLE(ADD_BYTES)
    ADD_BYTES(strings.text)
    ADD_BYTES(strings.offsets)
    return bytes;
}
