/* The snapshot's tables and columns, from which both encoding and decoding follow. */
#pragma once

#include <stddef.h>

#include "common/profile/profile.h"

enum column_type {
    COLUMN_U32,
    COLUMN_I32,
    COLUMN_U64,
    COLUMN_WEIGHT, /* a uint64_t that is summed, and so is bounded */
    COLUMN_SPAN,   /* a uint64_t of which each value is bounded, so that a few can be added */
    COLUMN_BOOL,
    COLUMN_TEXT,
    COLUMN_ENUM,
    COLUMN_INDEX,
    COLUMN_INDEX_OR_NIL,
    COLUMN_ORDINAL, /* as that in a file; in memory the index plus one, and 0 for nil */
};

enum table_id {
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_MODULES,
    TABLE_FUNCTIONS,
    TABLE_FRAMES,
    TABLE_NODES,
    TABLE_SAMPLES,
    TABLE_LABELS,
    TABLE_PORTIONS,
    TABLE_WAITS,
    TABLE_MARKERS,
    TABLE_COUNTERS,
    TABLE_HEAP_SITES,
    TABLE_ALLOCATIONS,
    TABLE_LOSSES,
    TABLE_NOTES,
    TABLE_COUNT
};

struct column {
    const char *name;
    size_t offset; /* within a row */
    enum column_type type;
    enum table_id target;     /* of an index */
    const char *const *names; /* of an enum's values, NULL-terminated */
    bool optional;            /* zero throughout if a file lacks it */
};

struct table {
    const char *name;
    const struct column *columns;
    size_t column_count;
    size_t offset; /* of its array, or of the one row of `snapshot_recording`, in the profile */
    size_t row_bytes;
    bool optional; /* empty if a file lacks it */
    bool timed;    /* each row begins with its `time_ns` */
};

/* Any ARRAY of the profile. */
struct __attribute__((may_alias)) table_rows {
    char *items;
    size_t count, capacity;
};

extern const struct table snapshot_recording, snapshot_tables[TABLE_COUNT];

static inline struct table_rows *snapshot_rows(const struct profile *profile,
                                               const struct table *table)
{
    return (struct table_rows *)((char *)profile + table->offset);
}
