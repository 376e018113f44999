#include "common/profile/merge.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/limits.h"
#include "common/profile/snapshot_schema.h"

int merge_check(const struct profile *a, const struct profile *b, struct error *error)
{
    if (a->recording.unit == b->recording.unit && strcmp(profile_metric(a), profile_metric(b)) == 0)
        return 0;
    return error_set(error, -EINVAL,
                     "the profiles measure different things, %s and %s; give --rate HZ to turn "
                     "folded counts into time, or --metric to choose from a pprof file",
                     profile_metric(a), profile_metric(b));
}

static uint32_t carry_string(struct profile *into, const struct profile *from, uint32_t string)
{
    return string_pool_intern_bytes(&into->strings, profile_text(from, string),
                                    string_pool_length(&from->strings, string));
}

/* Renumbers the column's fields in the rows from `first` on, and checks its sum over all. */
static int adjust_column(struct profile *into, const struct profile *from,
                         const struct table *table, const struct column *column,
                         const size_t *firsts, struct error *error)
{
    const struct table_rows *rows = snapshot_rows(into, table);
    size_t first = firsts[table - snapshot_tables];
    uint64_t sum = 0;
    for (size_t i = column->type == COLUMN_WEIGHT ? 0 : first; i < rows->count; i++) {
        void *field = rows->items + i * table->row_bytes + column->offset;
        uint32_t *word = field;
        if (column->type == COLUMN_WEIGHT && (sum += *(uint64_t *)field) > LIMIT_WEIGHT)
            return limits_refuse_weight(error);
        if (column->type == COLUMN_TEXT)
            *word = carry_string(into, from, *word);
        if (column->type == COLUMN_INDEX ||
            (column->type == COLUMN_INDEX_OR_NIL && *word != PROFILE_NONE) ||
            (column->type == COLUMN_ORDINAL && *word))
            *word += (uint32_t)firsts[column->target];
    }
    return 0;
}

static int append_table(struct profile *into, const struct profile *from, const struct table *table,
                        const size_t *firsts, struct error *error)
{
    struct table_rows *rows = snapshot_rows(into, table);
    const struct table_rows *more = snapshot_rows(from, table);
    size_t count = rows->count + more->count;
    if (!more->count)
        return 0;
    if (count > LIMIT_ROWS)
        return limits_refuse_rows(table->name, error);
    if (count > rows->capacity &&
        array_grow(&rows->items, &rows->capacity, count, table->row_bytes) < 0)
        return -ENOMEM;
    memcpy(rows->items + rows->count * table->row_bytes, more->items,
           more->count * table->row_bytes);
    rows->count = count;
    int result = 0;
    for (size_t i = 0; !result && i < table->column_count; i++)
        result = adjust_column(into, from, table, &table->columns[i], firsts, error);
    return result;
}

/* Counts of samples must have one weight to the sample. */
static int rescale(struct profile *into, size_t first, size_t end, uint64_t old,
                   struct error *error)
{
    uint64_t period = into->recording.period_ns;
    if (old != period && (__uint128_t)profile_weight(into) * period / old > LIMIT_WEIGHT)
        return limits_refuse_weight(error);
    for (size_t i = first; old != period && i < end; i++)
        into->nodes.items[i].self_ns =
            (uint64_t)((__uint128_t)into->nodes.items[i].self_ns * period / old);
    return 0;
}

static int merge_periods(struct profile *into, const struct profile *from, size_t first_node,
                         struct error *error)
{
    uint64_t ours = into->recording.period_ns, theirs = from->recording.period_ns;
    if (into->recording.unit != UNIT_SAMPLES) {
        into->recording.period_ns = MIN(ours, theirs);
        return 0;
    }
    into->recording.period_ns = MAX(ours, theirs);
    return rescale(into, 0, first_node, ours, error)
               ?: rescale(into, first_node, into->nodes.count, theirs, error);
}

/* Keeps a text if both have it. */
static void agree(struct profile *into, uint32_t *ours, const struct profile *from, uint32_t theirs,
                  const char *otherwise)
{
    if (strcmp(profile_text(into, *ours), profile_text(from, theirs)) != 0)
        *ours = string_pool_intern(&into->strings, otherwise);
}

static void merge_recordings(struct profile *into, const struct profile *from)
{
    struct profile_recording *ours = &into->recording;
    const struct profile_recording *theirs = &from->recording;
    agree(into, &ours->uid, from, theirs->uid, "");
    agree(into, &ours->title, from, theirs->title, "");
    agree(into, &ours->host, from, theirs->host, "several hosts");
    agree(into, &ours->engine, from, theirs->engine, "several");
    agree(into, &ours->engine_reason, from, theirs->engine_reason, "");
    agree(into, &ours->selection, from, theirs->selection, "several");
    ours->start_unix_ns = MIN(ours->start_unix_ns ?: theirs->start_unix_ns,
                              theirs->start_unix_ns ?: ours->start_unix_ns);
    ours->duration_ns = MIN(ours->duration_ns + theirs->duration_ns, LIMIT_WEIGHT);
    ours->sample_count = MIN(ours->sample_count + theirs->sample_count, LIMIT_WEIGHT);
    ours->children_ns = MIN(ours->children_ns + theirs->children_ns, LIMIT_WEIGHT);
    ours->hidden_ns = MIN(ours->hidden_ns + theirs->hidden_ns, LIMIT_WEIGHT);
    ours->imported |= theirs->imported;
    ours->running = false;
}

int merge_add(struct profile *into, const struct profile *from, struct error *error)
{
    size_t firsts[TABLE_COUNT];
    for (size_t i = 0; i < TABLE_COUNT; i++)
        firsts[i] = snapshot_rows(into, &snapshot_tables[i])->count;
    int result = merge_check(into, from, error);
    for (size_t i = 0; !result && i < TABLE_COUNT; i++)
        if (i != TABLE_SAMPLES && i != TABLE_NOTES)
            result = append_table(into, from, &snapshot_tables[i], firsts, error);
    ARRAY_EACH (note, &from->notes)
        result = result ?: profile_add_note(into, "%s", profile_text(from, *note));
    result = result ?: merge_periods(into, from, firsts[TABLE_NODES], error);
    if (result < 0)
        return result;
    for (size_t i = firsts[TABLE_NODES]; i < into->nodes.count; i++)
        into->nodes.items[i].first_child = 0;
    ARRAY_FREE(&into->samples);
    merge_recordings(into, from);
    profile_sum_totals(into);
    return into->strings.failure ?: limits_check_frames(into, error);
}
