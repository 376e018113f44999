#include "common/profile/merge_times.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/limits.h"
#include "common/profile/timeline.h"

#define MAX_TIMED_ROWS (LIMIT_ROWS / 4)
/* more than one part in so many would distort the figures by the second */
#define MAX_GAP_PART 10

struct merged_part {
    uint64_t start_unix_ns, duration_ns, held_since_ns, period_ns, queued_ns;
    size_t ends[TABLE_COUNT]; /* of its rows in the sum */
};

static size_t count_timed_rows(const struct profile *profile)
{
    size_t count = 0;
    for (enum table_id id = 0; id < TABLE_COUNT; id++)
        count +=
            snapshot_tables[id].timed ? snapshot_rows(profile, &snapshot_tables[id])->count : 0;
    return count;
}

bool merge_times_admit(struct merger *merger, const struct profile *from)
{
    if (!merger->keeps_times)
        return merger->consecutive;
    size_t count = count_timed_rows(from);
    merger->has_times |= count > 0;
    if (from->recording.imported || (from->recording.sample_count && !from->samples.count))
        merger->objection = "some of the files have none";
    else if (count + count_timed_rows(&merger->profile) > MAX_TIMED_ROWS)
        merger->objection = "there are too many";
    return !merger->objection;
}

int merge_times_record(struct merger *merger, const struct profile *from)
{
    const struct profile_recording *recording = &from->recording;
    struct merged_part part = {recording->start_unix_ns, recording->duration_ns,
                               merger->keeps_times ? timeline_window(from).since_ns : 0,
                               recording->period_ns, recording->queued_ns};
    for (enum table_id id = 0; id < TABLE_COUNT; id++)
        part.ends[id] = snapshot_rows(&merger->profile, &snapshot_tables[id])->count;
    return ARRAY_PUSH(&merger->parts, part);
}

void merge_times_shift(enum table_id id, void *row, uint64_t shift_ns)
{
    if (snapshot_tables[id].timed)
        *(uint64_t *)row += shift_ns;
    if (id == TABLE_THREADS) {
        struct profile_thread *thread = row;
        thread->start_ns += thread->start_ns ? shift_ns : 0;
        thread->exit_ns += thread->exit_ns ? shift_ns : 0;
    } else if (id == TABLE_ALLOCATIONS) {
        struct profile_allocation *allocation = row;
        uint64_t covered_ns = MIN(allocation->age_ns, allocation->time_ns);
        allocation->freed_ns += allocation->freed_ns ? shift_ns : 0;
        allocation->time_ns -= covered_ns;
        allocation->age_ns -= covered_ns;
    }
}

/* A sample of another rate is no whole number of periods. What it is rounded up by comes off the
 * next one of its stack, and readers give a stack no more than its own time. */
static int count_in_one_period(struct merger *merger)
{
    struct profile *profile = &merger->profile;
    uint64_t period_ns = profile->recording.period_ns;
    AUTO_FREE uint64_t *excess_ns = calloc(profile->nodes.count + 1, sizeof *excess_ns);
    if (!excess_ns)
        return -ENOMEM;
    size_t next = 0;
    ARRAY_EACH (part, &merger->parts) {
        for (; next < MIN(part->ends[TABLE_SAMPLES], profile->samples.count); next++) {
            struct profile_sample *sample = &profile->samples.items[next];
            __uint128_t due_ns = (__uint128_t)sample->periods * part->period_ns;
            due_ns -= MIN(due_ns, excess_ns[sample->node]);
            __uint128_t periods = howmany(due_ns, period_ns);
            excess_ns[sample->node] = (uint64_t)(periods * period_ns - due_ns);
            sample->periods = (uint32_t)MIN(periods, UINT32_MAX);
        }
    }
    return 0;
}

static void drop_times(struct profile *profile)
{
    for (enum table_id id = 0; id < TABLE_COUNT; id++)
        if (snapshot_tables[id].timed)
            snapshot_rows(profile, &snapshot_tables[id])->count = 0;
    ARRAY_EACH (thread, &profile->threads)
        thread->start_ns = thread->exit_ns = 0;
}

/* From the first start to the last end. */
static uint64_t span_of(const struct merger *merger)
{
    uint64_t span_ns = 0;
    ARRAY_EACH (part, &merger->parts)
        span_ns = MAX(span_ns, part->start_unix_ns - merger->profile.recording.start_unix_ns +
                                   part->duration_ns);
    return span_ns;
}

static void set_side_by_side(struct merger *merger)
{
    struct profile_recording *recording = &merger->profile.recording;
    recording->duration_ns = span_of(merger);
    recording->queued_ns = 0;
    size_t next[TABLE_COUNT] = {0};
    ARRAY_EACH (part, &merger->parts) {
        uint64_t shift_ns = part->start_unix_ns - recording->start_unix_ns;
        if (part->held_since_ns)
            recording->held_since_ns =
                MAX(recording->held_since_ns, shift_ns + part->held_since_ns);
        recording->queued_ns = MAX(recording->queued_ns, part->queued_ns);
        for (enum table_id id = 0; id < TABLE_COUNT; id++) {
            const struct table *table = &snapshot_tables[id];
            char *rows = snapshot_rows(&merger->profile, table)->items;
            for (; next[id] < part->ends[id]; next[id]++)
                merge_times_shift(id, rows + next[id] * table->row_bytes, shift_ns);
        }
    }
}

/* Why the profiles cannot share a clock, or NULL. */
static const char *find_objection(const struct merger *merger)
{
    uint64_t sum_ns = merger->profile.recording.duration_ns;
    bool close = span_of(merger) <= MIN(sum_ns + sum_ns / MAX_GAP_PART, LIMIT_WEIGHT / 2);
    return merger->objection ?: close ? NULL : "the recordings lie apart in time";
}

int merge_times_finish(struct merger *merger)
{
    struct profile *profile = &merger->profile;
    const char *objection = merger->keeps_times ? find_objection(merger) : NULL;
    if (merger->keeps_times && !objection)
        set_side_by_side(merger);
    else if (!merger->consecutive)
        drop_times(profile);
    if (objection && merger->has_times)
        return profile_add_note(profile, "The merge left out timestamps: %s.", objection);
    return profile->recording.longest_period_ns ? count_in_one_period(merger) : 0;
}
