#include "common/profile/snapshot_schema.h"

#define FIELD(row, field) #field, offsetof(struct profile_##row, field)
#define NAMES(...) .names = ((const char *const[]){__VA_ARGS__, NULL})

#define OPTIONAL .optional = true
#define STATES "running", "runnable", "blocked"

static const struct column recording[] = {
    {FIELD(recording, uid), COLUMN_TEXT},
    {FIELD(recording, title), COLUMN_TEXT},
    {FIELD(recording, host), COLUMN_TEXT},
    {FIELD(recording, engine), COLUMN_TEXT},
    {FIELD(recording, engine_reason), COLUMN_TEXT},
    {FIELD(recording, start_unix_ns), COLUMN_U64},
    {FIELD(recording, duration_ns), COLUMN_WEIGHT},
    {FIELD(recording, period_ns), COLUMN_WEIGHT},
    {FIELD(recording, longest_period_ns), COLUMN_WEIGHT, OPTIONAL},
    {FIELD(recording, running), COLUMN_BOOL},
    {FIELD(recording, sample_count), COLUMN_WEIGHT},
    {FIELD(recording, children_ns), COLUMN_WEIGHT},
    {FIELD(recording, mode), COLUMN_ENUM, NAMES("cpu", "wall"), OPTIONAL},
    {FIELD(recording, held_since_ns), COLUMN_WEIGHT, OPTIONAL},
    {FIELD(recording, heap_interval_bytes), COLUMN_WEIGHT, OPTIONAL},
    {FIELD(recording, heap_doubtful_bytes), COLUMN_WEIGHT, OPTIONAL},
    {FIELD(recording, queued_ns), COLUMN_WEIGHT, OPTIONAL},
    {FIELD(recording, unit), COLUMN_ENUM, NAMES("nanoseconds", "samples", "bytes")},
    {FIELD(recording, metric), COLUMN_TEXT},
    {FIELD(recording, imported), COLUMN_BOOL},
    {FIELD(recording, selection), COLUMN_TEXT},
    {FIELD(recording, hidden_ns), COLUMN_WEIGHT},
    {FIELD(recording, since_ns), COLUMN_SPAN, OPTIONAL},
    {FIELD(recording, until_ns), COLUMN_SPAN, OPTIONAL},
};

static const struct column processes[] = {
    {FIELD(process, pid), COLUMN_I32},
    {FIELD(process, parent_pid), COLUMN_I32},
    {FIELD(process, name), COLUMN_TEXT},
    {FIELD(process, command), COLUMN_TEXT},
    {FIELD(process, role), COLUMN_TEXT, OPTIONAL},
};

static const struct column threads[] = {
    {FIELD(thread, process), COLUMN_INDEX, TABLE_PROCESSES},
    {FIELD(thread, tid), COLUMN_I32},
    {FIELD(thread, name), COLUMN_TEXT},
    {FIELD(thread, kernel_ns), COLUMN_WEIGHT},
    {FIELD(thread, main), COLUMN_BOOL, OPTIONAL},
    {FIELD(thread, start_ns), COLUMN_SPAN, OPTIONAL},
    {FIELD(thread, exit_ns), COLUMN_SPAN, OPTIONAL},
    {FIELD(thread, heartbeat_count), COLUMN_WEIGHT, OPTIONAL},
};

static const struct column modules[] = {
    {FIELD(module, path), COLUMN_TEXT},
    {FIELD(module, build_id), COLUMN_TEXT},
    {FIELD(module, by_offset), COLUMN_BOOL, OPTIONAL},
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
    {FIELD(sample, time_ns), COLUMN_SPAN},
    {FIELD(sample, node), COLUMN_INDEX, TABLE_NODES},
    {FIELD(sample, periods), COLUMN_U32},
    {FIELD(sample, labels), COLUMN_ORDINAL, TABLE_LABELS, OPTIONAL},
};

static const struct column labels[] = {
    {FIELD(label, rest), COLUMN_ORDINAL, TABLE_LABELS},
    {FIELD(label, key), COLUMN_TEXT},
    {FIELD(label, value), COLUMN_TEXT},
};

static const struct column portions[] = {
    {FIELD(portion, node), COLUMN_INDEX, TABLE_NODES},
    {FIELD(portion, labels), COLUMN_ORDINAL, TABLE_LABELS},
    {FIELD(portion, state), COLUMN_ENUM, NAMES(STATES, "unknown")},
    {FIELD(portion, time_ns), COLUMN_WEIGHT},
};

static const struct column waits[] = {
    {FIELD(wait, time_ns), COLUMN_SPAN},
    {FIELD(wait, duration_ns), COLUMN_WEIGHT},
    {FIELD(wait, node), COLUMN_INDEX, TABLE_NODES},
    {FIELD(wait, labels), COLUMN_ORDINAL, TABLE_LABELS},
    {FIELD(wait, state), COLUMN_ENUM, NAMES(STATES)},
};

static const struct column markers[] = {
    {FIELD(marker, time_ns), COLUMN_SPAN},
    {FIELD(marker, duration_ns), COLUMN_WEIGHT},
    {FIELD(marker, thread), COLUMN_INDEX_OR_NIL, TABLE_THREADS},
    {FIELD(marker, name), COLUMN_TEXT},
    {FIELD(marker, node), COLUMN_INDEX_OR_NIL, TABLE_NODES},
    {FIELD(marker, kind), COLUMN_ENUM, NAMES("instant", "interval", "unfinished", "stall")},
};

static const struct column counters[] = {
    {FIELD(counter, time_ns), COLUMN_SPAN},
    {FIELD(counter, process), COLUMN_INDEX, TABLE_PROCESSES},
    {FIELD(counter, kind), COLUMN_ENUM, NAMES("rss", "uss")},
    {FIELD(counter, bytes), COLUMN_SPAN},
};

static const struct column heap_sites[] = {
    {FIELD(heap_site, node), COLUMN_INDEX, TABLE_NODES},
    {FIELD(heap_site, allocated_bytes), COLUMN_WEIGHT},
    {FIELD(heap_site, allocated_count), COLUMN_WEIGHT},
    {FIELD(heap_site, live_bytes), COLUMN_WEIGHT},
    {FIELD(heap_site, live_count), COLUMN_WEIGHT},
};

static const struct column allocations[] = {
    {FIELD(allocation, time_ns), COLUMN_SPAN},
    {FIELD(allocation, freed_ns), COLUMN_SPAN},
    {FIELD(allocation, node), COLUMN_INDEX, TABLE_NODES},
    {FIELD(allocation, size_bytes), COLUMN_SPAN},
    {FIELD(allocation, weight_bytes), COLUMN_WEIGHT},
    {FIELD(allocation, age_ns), COLUMN_SPAN, OPTIONAL},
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
    [TABLE_PROCESSES] = {TABLE(processes)},
    [TABLE_THREADS] = {TABLE(threads)},
    [TABLE_MODULES] = {TABLE(modules)},
    [TABLE_FUNCTIONS] = {TABLE(functions)},
    [TABLE_FRAMES] = {TABLE(frames)},
    [TABLE_NODES] = {TABLE(nodes)},
    [TABLE_SAMPLES] = {TABLE(samples), .timed = true},
    [TABLE_LOSSES] = {TABLE(losses)},
    [TABLE_NOTES] = {TABLE(notes)},
    [TABLE_LABELS] = {TABLE(labels), OPTIONAL},
    [TABLE_PORTIONS] = {TABLE(portions), OPTIONAL},
    [TABLE_WAITS] = {TABLE(waits), OPTIONAL, .timed = true},
    [TABLE_MARKERS] = {TABLE(markers), OPTIONAL, .timed = true},
    [TABLE_COUNTERS] = {TABLE(counters), OPTIONAL, .timed = true},
    [TABLE_HEAP_SITES] = {TABLE(heap_sites), OPTIONAL},
    [TABLE_ALLOCATIONS] = {TABLE(allocations), OPTIONAL, .timed = true},

};
