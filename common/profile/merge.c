#include "common/profile/merge.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/profile/heap_rows.h"
#include "common/profile/limits.h"
#include "common/profile/merge_times.h"
#include "common/profile/references.h"

#define MAX_ROW_BYTES 128

/* One profile on its way in. */
struct addition {
    struct merger *merger;
    const struct profile *from;
    uint32_t *places[TABLE_COUNT]; /* where each of its rows went */
    uint32_t *strings;             /* the same; 0 until it is needed */
    uint64_t shift_ns;             /* from the merger's start to its own */
    bool timed;                    /* its timed rows are carried too */
    struct error *error;
};

int merge_check(const struct profile *a, const struct profile *b, struct error *error)
{
    if (a->recording.unit == b->recording.unit && strcmp(profile_metric(a), profile_metric(b)) == 0)
        return 0;
    bool counts = a->recording.unit == UNIT_SAMPLES || b->recording.unit == UNIT_SAMPLES;
    return error_set(error, -EINVAL, "the profiles measure different things, %s and %s; %s",
                     profile_metric(a), profile_metric(b),
                     counts ? "give --rate HZ to turn folded counts into time, or --metric to "
                              "choose from a pprof file"
                            : "choose one that both have, as with --metric cpu");
}

static uint32_t carry_string(struct addition *addition, uint32_t string)
{
    return string_pool_carry(&addition->merger->profile.strings, &addition->from->strings,
                             addition->strings, string);
}

static uint64_t rescale(uint64_t value, uint64_t to, uint64_t from)
{
    return to == from
               ? value
               : (uint64_t)MIN(((__uint128_t)value * to + from / 2) / from, LIMIT_WEIGHT + 1);
}

/* Brings what the schema does not describe to the merger's clock and period. */
static void adapt_row(const struct addition *addition, enum table_id id, void *row)
{
    const struct profile_recording *ours = &addition->merger->profile.recording;
    struct profile_node *node = row;
    if (id == TABLE_NODES && ours->unit == UNIT_SAMPLES)
        node->self_ns =
            rescale(node->self_ns, ours->period_ns, addition->from->recording.period_ns);
    if (addition->merger->consecutive)
        merge_times_shift(id, row, addition->shift_ns);
}

/* What makes two rows the same: all but their figures, and but a name that can change. */
struct identity {
    uint64_t words[6]; /* one for each column of a table that is told apart by them */
};

static bool identify(const struct merger *merger, enum table_id id, const void *row,
                     struct identity *identity)
{
    const struct table *table = &snapshot_tables[id];
    const struct profile_process *process = row;
    const struct profile_thread *thread = row;
    *identity = (struct identity){0};
    if (id == TABLE_PROCESSES)
        *identity = (struct identity){{process->pid, process->command}};
    else if (id == TABLE_THREADS)
        *identity =
            (struct identity){{thread->process, thread->tid, thread->tid ? 0 : thread->name}};
    if (id == TABLE_PROCESSES || id == TABLE_THREADS || table->timed)
        return merger->consecutive && !table->timed;
    for (size_t i = 0, count = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        const void *field = (const char *)row + column->offset;
        if (column->type != COLUMN_WEIGHT)
            identity->words[count++] = column->type == COLUMN_U64 || column->type == COLUMN_SPAN
                                           ? *(const uint64_t *)field
                                       : column->type == COLUMN_BOOL ? *(const bool *)field
                                                                     : *(const uint32_t *)field;
    }
    return true;
}

static void add_figures(enum table_id id, void *ours, const void *theirs)
{
    const struct table *table = &snapshot_tables[id];
    for (const struct column *column = table->columns;
         column < table->columns + table->column_count; column++) {
        void *field = (char *)ours + column->offset;
        const void *other = (const char *)theirs + column->offset;
        if (column->type == COLUMN_WEIGHT)
            *(uint64_t *)field += *(const uint64_t *)other;
        else if (column->type == COLUMN_TEXT)
            *(uint32_t *)field = *(const uint32_t *)other;
    }
    if (id == TABLE_THREADS)
        ((struct profile_thread *)ours)->exit_ns = ((const struct profile_thread *)theirs)->exit_ns;
}

/* Adds the row's figures to its twin's, or appends it. Returns its place, or a negative errno. */
static int64_t place_row(struct addition *addition, enum table_id id, const void *row)
{
    struct merger *merger = addition->merger;
    const struct table *table = &snapshot_tables[id];
    struct table_rows *rows = snapshot_rows(&merger->profile, table);
    if (rows->count >= LIMIT_ROWS)
        return limits_refuse_rows(table->name, addition->error);
    struct identity identity, other;
    if (id == TABLE_NODES) {
        const struct profile_node *node = row;
        uint32_t place =
            profile_intern_node(&merger->profile, node->thread, node->parent, node->frame);
        if (place == PROFILE_NONE)
            return -ENOMEM;
        merger->profile.nodes.items[place].self_ns += node->self_ns;
        return place;
    }
    if (identify(merger, id, row, &identity)) {
        uint64_t key = hash_bytes(&identity, sizeof identity);
        for (uint32_t twin; (twin = map_get(&merger->indexes[id], key)) != MAP_ABSENT; key++) {
            identify(merger, id, rows->items + twin * table->row_bytes, &other);
            if (memcmp(&identity, &other, sizeof other) == 0)
                return add_figures(id, rows->items + twin * table->row_bytes, row), twin;
        }
        if (map_put(&merger->indexes[id], key, (uint32_t)rows->count) < 0)
            return -ENOMEM;
    }
    if (rows->count == rows->capacity &&
        array_grow(&rows->items, &rows->capacity, rows->count + 1, table->row_bytes) < 0)
        return -ENOMEM;
    memcpy(rows->items + rows->count * table->row_bytes, row, table->row_bytes);
    return (int64_t)rows->count++;
}

/* The rows that it refers to have been carried. */
static int carry_row(struct addition *addition, enum table_id id, size_t index)
{
    const struct table *table = &snapshot_tables[id];
    _Alignas(uint64_t) char row[MAX_ROW_BYTES];
    memcpy(row, snapshot_rows(addition->from, table)->items + index * table->row_bytes,
           table->row_bytes);
    adapt_row(addition, id, row);
    uint64_t largest = 0;
    for (const struct column *column = table->columns;
         column < table->columns + table->column_count; column++) {
        void *field = row + column->offset;
        if (column->type == COLUMN_TEXT)
            *(uint32_t *)field = carry_string(addition, *(uint32_t *)field);
        else if (column->type == COLUMN_WEIGHT)
            largest = MAX(largest, *(uint64_t *)field);
        else if (column_refers(column) && reference_get(column, row) != PROFILE_NONE)
            reference_set(column, row,
                          addition->places[column->target][reference_get(column, row)]);
    }
    if ((addition->merger->sums[id] += largest) > LIMIT_WEIGHT)
        return limits_refuse_weight(addition->error);
    int64_t place = place_row(addition, id, row);
    addition->places[id][index] = (uint32_t)place;
    return place < 0 ? (int)place : 0;
}

/* A frame may be inlined into a later one, which has to go first. */
static int carry_frame(struct addition *addition, uint32_t frame)
{
    uint32_t chain[LIMIT_INLINE_DEPTH], count = 0;
    for (; frame != PROFILE_NONE && addition->places[TABLE_FRAMES][frame] == PROFILE_NONE &&
           count < LENGTH(chain);
         frame = addition->from->frames.items[frame].inlined_into)
        chain[count++] = frame;
    int result = 0;
    while (count && !result)
        result = carry_row(addition, TABLE_FRAMES, chain[--count]);
    return result;
}

static int carry_table(struct addition *addition, enum table_id id)
{
    const struct table *table = &snapshot_tables[id];
    size_t count = snapshot_rows(addition->from, table)->count;
    if (table->timed && !addition->timed)
        return 0;
    addition->places[id] = malloc((count + 1) * sizeof(uint32_t));
    if (!addition->places[id])
        return -ENOMEM;
    memset(addition->places[id], 0xff, count * sizeof(uint32_t));
    int result = 0;
    for (uint32_t i = 0; i < count && !result; i++)
        result = id == TABLE_FRAMES ? carry_frame(addition, i) : carry_row(addition, id, i);
    return result;
}

/* Counts of samples take the larger period, so as to lose no fraction, and time the smaller. */
static int agree_on_period(struct merger *merger, const struct profile_recording *theirs,
                           struct error *error)
{
    struct profile *profile = &merger->profile;
    struct profile_recording *ours = &profile->recording;
    uint64_t old = ours->period_ns, period = MAX(old, theirs->period_ns);
    if (ours->unit != UNIT_SAMPLES) {
        uint64_t longest_ns = MAX(period, MAX(ours->longest_period_ns, theirs->longest_period_ns));
        ours->period_ns = MIN(old, theirs->period_ns);
        ours->longest_period_ns = longest_ns > ours->period_ns ? longest_ns : 0;
        return 0;
    }
    if (period == old)
        return 0;
    ours->period_ns = period;
    ARRAY_EACH (node, &profile->nodes)
        node->self_ns = rescale(node->self_ns, period, old);
    merger->sums[TABLE_NODES] = rescale(merger->sums[TABLE_NODES], period, old);
    return merger->sums[TABLE_NODES] > LIMIT_WEIGHT ? limits_refuse_weight(error) : 0;
}

/* Keeps a text if all have it. */
static void agree(struct addition *addition, uint32_t *ours, uint32_t theirs, const char *otherwise)
{
    uint32_t text = carry_string(addition, theirs);
    *ours = !addition->merger->count || *ours == text
                ? text
                : string_pool_intern(&addition->merger->profile.strings, otherwise);
}

static void add_bounded(uint64_t *sum, uint64_t more)
{
    *sum = MIN(*sum + more, LIMIT_WEIGHT);
}

static void follow_on(struct addition *addition)
{
    struct profile *profile = &addition->merger->profile;
    struct profile_recording *ours = &profile->recording;
    const struct profile_recording *theirs = &addition->from->recording;
    addition->shift_ns = MIN(
        theirs->start_unix_ns - MIN(theirs->start_unix_ns, ours->start_unix_ns), LIMIT_WEIGHT / 2);
    ours->duration_ns =
        MIN(MAX(ours->duration_ns, addition->shift_ns + theirs->duration_ns), LIMIT_WEIGHT);
    if (theirs->held_since_ns)
        ours->held_since_ns = MIN(addition->shift_ns + theirs->held_since_ns, LIMIT_WEIGHT);
    if (addition->merger->keeps_live) {
        ours->running |= theirs->running;
        add_bounded(&ours->heap_doubtful_bytes, theirs->heap_doubtful_bytes);
        return;
    }
    ours->running = theirs->running;
    heap_rows_forget_live(profile);
    ours->heap_doubtful_bytes = theirs->heap_doubtful_bytes;
}

static void merge_recordings(struct addition *addition)
{
    struct profile_recording *ours = &addition->merger->profile.recording;
    const struct profile_recording *theirs = &addition->from->recording;
    agree(addition, &ours->uid, theirs->uid, "");
    agree(addition, &ours->title, theirs->title, "");
    agree(addition, &ours->host, theirs->host, "several hosts");
    agree(addition, &ours->engine, theirs->engine, "several");
    agree(addition, &ours->engine_reason, theirs->engine_reason, "");
    agree(addition, &ours->selection, theirs->selection, "several");
    agree(addition, &ours->metric, theirs->metric, profile_metric(addition->from));
    if (addition->merger->consecutive) {
        follow_on(addition);
    } else {
        ours->start_unix_ns = MIN(ours->start_unix_ns ?: theirs->start_unix_ns,
                                  theirs->start_unix_ns ?: ours->start_unix_ns);
        add_bounded(&ours->duration_ns, theirs->duration_ns);
        add_bounded(&ours->heap_doubtful_bytes, theirs->heap_doubtful_bytes);
    }
    add_bounded(&ours->sample_count, theirs->sample_count);
    add_bounded(&ours->children_ns, theirs->children_ns);
    add_bounded(&ours->queued_ns, theirs->queued_ns);
    add_bounded(&ours->hidden_ns, theirs->hidden_ns);
    add_bounded(&ours->cpu_ns, theirs->cpu_ns);
    ours->imported |= theirs->imported;
    ours->mode = MAX(ours->mode, theirs->mode);
    addition->merger->lacks_waits |= theirs->mode == MODE_CPU;
    ours->heap_interval_bytes = MAX(ours->heap_interval_bytes, theirs->heap_interval_bytes);
}

int merger_add(struct merger *merger, const struct profile *from, struct error *error)
{
    const struct profile_recording *theirs = &from->recording;
    if (!merger->count)
        merger->profile.recording =
            (struct profile_recording){.start_unix_ns = theirs->start_unix_ns,
                                       .period_ns = theirs->period_ns,
                                       .unit = theirs->unit,
                                       .weighing = theirs->weighing,
                                       .reweighed = theirs->reweighed};
    AUTO_FREE uint32_t *strings = calloc(string_pool_count(&from->strings) + 1, sizeof *strings);
    struct addition addition = {merger, from, .strings = strings,
                                .timed = merge_times_admit(merger, from), .error = error};
    int result = !strings        ? -ENOMEM
                 : merger->count ? merge_check(&merger->profile, from, error)
                                 : 0;
    result = result ?: agree_on_period(merger, theirs, error);
    if (!result)
        merge_recordings(&addition);
    /* Samples are the one table that refers to a later one. */
    for (enum table_id id = 0; !result && id < TABLE_COUNT; id++)
        result = id == TABLE_SAMPLES ? 0 : carry_table(&addition, id);
    result = result ?: carry_table(&addition, TABLE_SAMPLES) ?: merge_times_record(merger, from);
    for (enum table_id id = 0; id < TABLE_COUNT; id++)
        free(addition.places[id]);
    merger->count++;
    return result ?: merger->profile.strings.failure;
}

/* Shares of wall time would leave out the waits of those that have none on record. */
static int agree_on_mode(struct merger *merger)
{
    struct profile_recording *ours = &merger->profile.recording;
    if (!merger->lacks_waits || ours->mode != MODE_WALL || ours->weighing)
        return 0;
    ours->weighing = WEIGH_CPU;
    return profile_add_note(&merger->profile, "Only some of these recordings have wall time.");
}

int merger_finish(struct merger *merger, struct profile *profile, struct error *error)
{
    int result = merge_times_finish(merger) ?: agree_on_mode(merger);
    *profile = merger->profile;
    merger->profile = (struct profile){0};
    profile_drop_indexes(profile);
    profile_sum_totals(profile);
    return result ?: limits_check_frames(profile, error);
}

void merger_deinit(struct merger *merger)
{
    profile_deinit(&merger->profile);
    ARRAY_FREE(&merger->parts);
    for (enum table_id id = 0; id < TABLE_COUNT; id++)
        map_deinit(&merger->indexes[id]);
}
