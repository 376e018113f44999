/* What the parts of the Gecko writer share. Each thread of the document has tables of its own,
 * which are written last, once its samples and markers have said what they need. */
#pragma once

#include "common/format/buffer.h"
#include "common/view/chronicle.h"

/* These follow one for each profile_function_kind. */
enum gecko_category {
    GECKO_RUNNABLE = FUNCTION_KERNEL + 1,
    GECKO_BLOCKED,
    GECKO_MARKER,
    GECKO_STALL,
    GECKO_BURST,
    GECKO_LABEL,
};

/* A list of ids, and each one's row in it plus 1. */
struct gecko_table {
    ARRAY(uint32_t) ids;
    uint32_t *rows;
};

/* A marker, or a burst in the form of one. */
struct gecko_mark {
    struct profile_marker marker; /* with a thread, and a node of the tree or 0 */
    const struct burst *burst;
};

struct gecko {
    struct buffer out;
    struct chronicle chronicle;
    struct gecko_table stacks, frames; /* nodes of the tree, and functions */
    ARRAY(struct json_t *) strings;
    struct map string_index;
    ARRAY(struct gecko_mark) marks; /* by thread, then by time */
    size_t *first_marks;            /* for each thread, and the end */
};

/* Each returns 0 or -ENOMEM; deinitialize in either case. */
int gecko_tables_init(struct gecko *gecko);
int gecko_markers_init(struct gecko *gecko);
void gecko_tables_deinit(struct gecko *gecko);
void gecko_markers_deinit(struct gecko *gecko);

void gecko_milliseconds(struct buffer *out, uint64_t ns);

/* Gives a node and its callers rows in the present thread. */
uint32_t gecko_stack_row(struct gecko *gecko, uint32_t node);

/* The row of the string that `key` stands for, or MAP_ABSENT. */
uint32_t gecko_find_string(const struct gecko *gecko, uint64_t key);

/* Takes the reference. */
uint32_t gecko_add_string(struct gecko *gecko, uint64_t key, struct json_t *text);

/* Writes the present thread's tables, and empties them for the next. */
void gecko_write_tables(struct gecko *gecko);

extern const char gecko_marker_schema[];

/* The markers of a thread, or of none for PROFILE_NONE, and the labels of its track. */
void gecko_write_markers(struct gecko *gecko, uint32_t thread, const struct track *track);
