/* Follows the references between a profile's tables, as the snapshot's schema lists them. */
#pragma once

#include "common/profile/snapshot_schema.h"

/* Where the row refers to in this column, which holds indexes; PROFILE_NONE for nil. */
static inline uint32_t reference_get(const struct column *column, const void *row)
{
    uint32_t word = *(const uint32_t *)((const char *)row + column->offset);
    return word - (column->type == COLUMN_ORDINAL);
}

static inline void reference_set(const struct column *column, void *row, uint32_t index)
{
    *(uint32_t *)((char *)row + column->offset) = index + (column->type == COLUMN_ORDINAL);
}

static inline bool column_refers(const struct column *column)
{
    return column->type == COLUMN_INDEX || column->type == COLUMN_INDEX_OR_NIL ||
           column->type == COLUMN_ORDINAL;
}

/* The rows of `target` have moved to `places`. Points the other tables there, and drops each row
 * that refers to one whose place is PROFILE_NONE. No dropped row may itself be referred to. */
void references_move(struct profile *profile, enum table_id target, const uint32_t *places);

/* Sets the mark of each row of `target` that another table refers to. */
void references_mark(const struct profile *profile, enum table_id target, uint32_t *marks);

/* Drops the rows of `target` whose mark is 0, and goes on as references_move. The marks are used
 * up. The parent of a marked node must be marked. */
void references_keep_marked(struct profile *profile, enum table_id target, uint32_t *marks);
