#include "common/profile/references.h"

#include <string.h>

static const struct column *column_to(const struct table *table, enum table_id target)
{
    for (size_t i = 0; table != &snapshot_tables[target] && i < table->column_count; i++)
        if (column_refers(&table->columns[i]) && table->columns[i].target == target)
            return &table->columns[i];
    return NULL;
}

void references_move(struct profile *profile, enum table_id target, const uint32_t *places)
{
    for (const struct table *table = snapshot_tables; table < snapshot_tables + TABLE_COUNT;
         table++) {
        const struct column *column = column_to(table, target);
        struct table_rows *rows = snapshot_rows(profile, table);
        if (!column)
            continue;
        size_t kept = 0;
        for (size_t i = 0; i < rows->count; i++) {
            char *row = rows->items + i * table->row_bytes;
            uint32_t index = reference_get(column, row);
            if (index != PROFILE_NONE && places[index] == PROFILE_NONE)
                continue;
            if (index != PROFILE_NONE)
                reference_set(column, row, places[index]);
            if (kept++ != i)
                memcpy(rows->items + (kept - 1) * table->row_bytes, row, table->row_bytes);
        }
        rows->count = kept;
    }
}

void references_mark(const struct profile *profile, enum table_id target, uint32_t *marks)
{
    for (const struct table *table = snapshot_tables; table < snapshot_tables + TABLE_COUNT;
         table++) {
        const struct column *column = column_to(table, target);
        const struct table_rows *rows = snapshot_rows(profile, table);
        for (size_t i = 0; column && i < rows->count; i++) {
            uint32_t index = reference_get(column, rows->items + i * table->row_bytes);
            if (index != PROFILE_NONE)
                marks[index] = 1;
        }
    }
}

void references_keep_marked(struct profile *profile, enum table_id target, uint32_t *marks)
{
    struct table_rows *rows = snapshot_rows(profile, &snapshot_tables[target]);
    size_t row_bytes = snapshot_tables[target].row_bytes;
    uint32_t *places = marks, kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        places[i] = marks[i] ? kept++ : PROFILE_NONE;
        if (places[i] != PROFILE_NONE && places[i] != i)
            memcpy(rows->items + places[i] * row_bytes, rows->items + i * row_bytes, row_bytes);
    }
    rows->count = kept;
    if (target == TABLE_NODES)
        ARRAY_EACH (node, &profile->nodes)
            node->parent = node->parent == PROFILE_NONE ? PROFILE_NONE : places[node->parent];
    references_move(profile, target, places);
}
