/* Adds profiles up, in time linear in their sizes. Equal code, stacks and labels are kept once. */
#pragma once

#include "common/base/error.h"
#include "common/profile/snapshot_schema.h"

/* Zeroed to begin with. */
struct merger {
    /* The profiles are windows of one service, oldest first. Then a process or thread that is in
     * several is kept once, timed rows keep their clock time, the duration spans them all, and the
     * last alone says what is live on the heap. Otherwise processes stay apart, durations add up,
     * and timed rows are dropped. */
    bool consecutive;
    bool keeps_live; /* with that: what each says is live stays so, as for several processes */
    /* In place of those: where all have timed rows, and leave hardly a gap between them, the rows
     * keep their clock time and the duration spans them all. Otherwise a note says why not. */
    bool keeps_times;

    struct profile profile;
    size_t count;
    ARRAY(struct merged_part) parts;
    bool lacks_waits;      /* one of them is of CPU time alone */
    bool has_times;        /* any of them */
    const char *objection; /* to keeping those, or NULL */
    struct map indexes[TABLE_COUNT];
    uint64_t sums[TABLE_COUNT];
};

/* -EINVAL unless the two measure the same thing in the same unit. */
int merge_check(const struct profile *a, const struct profile *b, struct error *error);

/* After a failure the merger is only to be freed. */
int merger_add(struct merger *merger, const struct profile *from, struct error *error);

/* Hands over the sum of one or more profiles, with its totals. */
int merger_finish(struct merger *merger, struct profile *profile, struct error *error);
void merger_deinit(struct merger *merger);
