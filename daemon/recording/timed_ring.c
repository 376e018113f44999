#include "daemon/recording/timed_ring.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    LEAVING_SHARE = 8, /* of a full table; leaving in batches keeps the cost per row constant */
    PROBES = 128,
    CRAMPED_ROWS = 256, /* that a kind gets even at the memory cap */
};

/* Any of the profile's arrays. */
struct __attribute__((may_alias)) rows {
    char *items;
    size_t count, capacity;
};

#define TABLE(name) offsetof(struct profile, name), sizeof *((struct profile *)NULL)->name.items

static const struct {
    size_t offset, row_bytes;
    unsigned share;   /* its limit is the samples' divided by this */
    const char *name; /* NULL for the kinds that decide what is held */
} KINDS[TIMED_KIND_COUNT] = {
    [TIMED_SAMPLE] = {TABLE(samples), 1},
    [TIMED_WAIT] = {TABLE(waits), 1},
    [TIMED_MARKER] = {TABLE(markers), 1, "markers"},
    [TIMED_COUNTER] = {TABLE(counters), 4, "memory readings"},
    [TIMED_ALLOCATION] = {TABLE(allocations), 2, "freed allocations"},
};

static struct rows *rows_of(struct profile *profile, enum timed_kind kind)
{
    return (struct rows *)((char *)profile + KINDS[kind].offset);
}

static void *row_at(const struct rows *rows, enum timed_kind kind, size_t index)
{
    return rows->items + index * KINDS[kind].row_bytes;
}

static uint64_t end_ns(enum timed_kind kind, const void *row)
{
    const struct profile_wait *wait = row;
    const struct profile_marker *marker = row;
    switch (kind) {
    case TIMED_SAMPLE:
        return ((const struct profile_sample *)row)->time_ns;
    case TIMED_WAIT:
        return wait->time_ns + wait->duration_ns;
    case TIMED_MARKER:
        return marker->time_ns + marker->duration_ns;
    case TIMED_COUNTER:
        return ((const struct profile_counter *)row)->time_ns;
    default:
        return ((const struct profile_allocation *)row)->freed_ns;
    }
}

static int compare_times(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A time that about the oldest share of a table's rows, and at least one, lie before. */
static uint64_t choose_horizon(const struct rows *rows, enum timed_kind kind)
{
    uint64_t times[PROBES];
    size_t count = MIN(rows->count, (size_t)PROBES);
    for (size_t i = 0; i < count; i++)
        times[i] = end_ns(kind, row_at(rows, kind, i * rows->count / count));
    qsort(times, count, sizeof *times, compare_times);
    return times[count / LEAVING_SHARE] + 1;
}

/* Moves up to the horizon the last reading before it, of each kind and process. Readings are added
 * in the order of their times. */
static void carry_counters(struct profile *profile, uint64_t horizon_ns)
{
    struct map carried = {0};
    for (size_t i = profile->counters.count; i-- > 0;) {
        struct profile_counter *counter = &profile->counters.items[i];
        uint64_t key = map_key(counter->process, counter->kind);
        if (counter->time_ns <= horizon_ns && map_get(&carried, key) == MAP_ABSENT &&
            map_put(&carried, key, 0) == 0 && counter->bytes)
            counter->time_ns = horizon_ns;
    }
    map_deinit(&carried);
}

/* Returns how many rows have left. */
static size_t expire(struct profile *profile, enum timed_kind kind, uint64_t horizon_ns)
{
    struct rows *rows = rows_of(profile, kind);
    size_t count = rows->count;
    rows->count = 0;
    for (size_t i = 0; i < count; i++)
        if (end_ns(kind, row_at(rows, kind, i)) >= horizon_ns)
            memmove(row_at(rows, kind, rows->count++), row_at(rows, kind, i),
                    KINDS[kind].row_bytes);
    return count - rows->count;
}

static void make_room(struct timed_ring *ring, struct profile *profile, enum timed_kind kind)
{
    const struct rows *rows = rows_of(profile, kind);
    uint64_t horizon_ns = choose_horizon(rows, kind);
    if (!KINDS[kind].name) {
        profile->recording.held_since_ns = MAX(profile->recording.held_since_ns, horizon_ns);
        carry_counters(profile, horizon_ns);
        for (enum timed_kind each = 0; each < TIMED_KIND_COUNT; each++)
            expire(profile, each, horizon_ns);
        return;
    }
    if (kind == TIMED_COUNTER)
        carry_counters(profile, horizon_ns);
    size_t count = expire(profile, kind, horizon_ns);
    if (count < rows->count / LEAVING_SHARE / 4 + 1) /* nearly all were carried */
        count += expire(profile, kind, ++horizon_ns);
    ring->crowded_out[kind] += count;
    ring->complete_since_ns[kind] = MAX(ring->complete_since_ns[kind], horizon_ns);
}

static bool grow(const struct timed_ring *ring, struct rows *rows, enum timed_kind kind)
{
    size_t limit = MAX(ring->sample_limit / KINDS[kind].share, (size_t)1);
    size_t capacity = MIN(rows->capacity + rows->capacity / 2 + 8,
                          ring->cramped ? MIN(limit, (size_t)CRAMPED_ROWS) : limit);
    char *items = capacity > rows->capacity
                      ? reallocarray(rows->items, capacity, KINDS[kind].row_bytes)
                      : NULL;
    if (items)
        *rows = (struct rows){items, rows->count, capacity};
    return items != NULL;
}

void timed_ring_add(struct timed_ring *ring, struct profile *profile, enum timed_kind kind,
                    const void *row)
{
    struct rows *rows = rows_of(profile, kind);
    if (rows->count == rows->capacity && !grow(ring, rows, kind) && rows->count)
        make_room(ring, profile, kind);
    if (rows->count < rows->capacity && end_ns(kind, row) >= profile->recording.held_since_ns)
        memcpy(row_at(rows, kind, rows->count++), row, KINDS[kind].row_bytes);
}

int timed_ring_explain(const struct timed_ring *ring, struct profile *copy)
{
    for (enum timed_kind kind = 0; kind < TIMED_KIND_COUNT; kind++)
        if (ring->complete_since_ns[kind] > copy->recording.held_since_ns &&
            profile_add_note(copy,
                             "There were too many %s to keep: the oldest %" PRIu64
                             " are gone, up to %.3f s into the recording. Raise --max-memory to "
                             "keep more.",
                             KINDS[kind].name, ring->crowded_out[kind],
                             (double)ring->complete_since_ns[kind] / 1e9) < 0)
            return -ENOMEM;
    return 0;
}
