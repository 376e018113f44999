/* The part of a merge that brings the profiles to one clock and one period. For merge.c alone. */
#pragma once

#include "common/profile/merge.h"

/* Whether the timed rows of `from` are to be carried. Call it once, before any of its rows are. */
bool merge_times_admit(struct merger *merger, const struct profile *from);

/* Notes which rows came from `from`, once all have. 0 or -ENOMEM. */
int merge_times_record(struct merger *merger, const struct profile *from);

/* Makes a row of any table count from a start that is so much earlier. */
void merge_times_shift(enum table_id id, void *row, uint64_t shift_ns);

/* 0 or -ENOMEM. */
int merge_times_finish(struct merger *merger);
