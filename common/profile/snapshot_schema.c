#include "common/profile/snapshot_schema.h"

#define FIELD(row, field) #field, offsetof(struct profile_##row, field)
#define NAMES(...) .names = ((const char *const[]){__VA_ARGS__, NULL})

static const struct column recording[] = {
    {FIELD(recording, uid), COLUMN_TEXT},
    {FIELD(recording, title), COLUMN_TEXT},
    {FIELD(recording, host), COLUMN_TEXT},
    {FIELD(recording, engine), COLUMN_TEXT},
    {FIELD(recording, engine_reason), COLUMN_TEXT},
    {FIELD(recording, start_unix_ns), COLUMN_U64},
    {FIELD(recording, duration_ns), COLUMN_WEIGHT},
    {FIELD(recording, period_ns), COLUMN_WEIGHT},
    {FIELD(recording, running), COLUMN_BOOL},
    {FIELD(recording, sample_count), COLUMN_WEIGHT},
    {FIELD(recording, children_ns), COLUMN_WEIGHT},
    {FIELD(recording, unit), COLUMN_ENUM, NAMES("nanoseconds", "samples", "bytes")},
    {FIELD(recording, metric), COLUMN_TEXT},
    {FIELD(recording, imported), COLUMN_BOOL},
    {FIELD(recording, selection), COLUMN_TEXT},
    {FIELD(recording, hidden_ns), COLUMN_WEIGHT},
};

static const struct column processes[] = {
    {FIELD(process, pid), COLUMN_I32},
    {FIELD(process, parent_pid), COLUMN_I32},
    {FIELD(process, name), COLUMN_TEXT},
    {FIELD(process, command), COLUMN_TEXT},
};

static const struct column threads[] = {
    {FIELD(thread, process), COLUMN_INDEX, TABLE_PROCESSES},
    {FIELD(thread, tid), COLUMN_I32},
    {FIELD(thread, name), COLUMN_TEXT},
    {FIELD(thread, kernel_ns), COLUMN_WEIGHT},
};

static const struct column modules[] = {
    {FIELD(module, path), COLUMN_TEXT},
    {FIELD(module, build_id), COLUMN_TEXT},
    {FIELD(module, by_offset), COLUMN_BOOL, .optional = true},
};

static const struct column functions[] = {
    {FIELD(function, name), COLUMN_TEXT},
    {FIELD(function, system_name), COLUMN_TEXT},
    {FIELD(function, file), COLUMN_TEXT},
    {FIELD(function, module), COLUMN_INDEX_OR_NIL, TABLE_MODULES},
    {FIELD(function, kind), COLUMN_ENUM, NAMES("named", "unnamed", "synthetic", "kernel")},
};

static const struct column frames[] = {
    {FIELD(frame, address), COLUMN_U64},
    {FIELD(frame, module), COLUMN_INDEX_OR_NIL, TABLE_MODULES},
    {FIELD(frame, function), COLUMN_INDEX, TABLE_FUNCTIONS},
    {FIELD(frame, line), COLUMN_U32},
    {FIELD(frame, inlined_into), COLUMN_INDEX_OR_NIL, TABLE_FRAMES},
};

static const struct column nodes[] = {
    {FIELD(node, parent), COLUMN_INDEX_OR_NIL, TABLE_NODES},
    {FIELD(node, frame), COLUMN_INDEX, TABLE_FRAMES},
    {FIELD(node, thread), COLUMN_INDEX, TABLE_THREADS},
    {FIELD(node, self_ns), COLUMN_WEIGHT},
    {FIELD(node, total_ns), COLUMN_U64},
};

static const struct column samples[] = {
    {FIELD(sample, time_ns), COLUMN_U64},
    {FIELD(sample, node), COLUMN_INDEX, TABLE_NODES},
    {FIELD(sample, periods), COLUMN_U32},
};

static const struct column losses[] = {
    {FIELD(loss, kind), COLUMN_ENUM, NAMES("unsampled", "truncated")},
    {FIELD(loss, thread), COLUMN_INDEX, TABLE_THREADS},
    {FIELD(loss, reason), COLUMN_TEXT},
    {FIELD(loss, count), COLUMN_WEIGHT},
    {FIELD(loss, time_ns), COLUMN_WEIGHT},
};

static const struct column notes[] = {{"text", 0, COLUMN_TEXT}};

#define PLACE(name) #name, name, LENGTH(name), offsetof(struct profile, name)
#define TABLE(name) PLACE(name), sizeof *((struct profile *)NULL)->name.items

const struct table snapshot_recording = {PLACE(recording), sizeof(struct profile_recording)};

const struct table snapshot_tables[TABLE_COUNT] = {
    [TABLE_PROCESSES] = {TABLE(processes)}, [TABLE_THREADS] = {TABLE(threads)},
    [TABLE_MODULES] = {TABLE(modules)},     [TABLE_FUNCTIONS] = {TABLE(functions)},
    [TABLE_FRAMES] = {TABLE(frames)},       [TABLE_NODES] = {TABLE(nodes)},
    [TABLE_SAMPLES] = {TABLE(samples)},     [TABLE_LOSSES] = {TABLE(losses)},
    [TABLE_NOTES] = {TABLE(notes)},
};
