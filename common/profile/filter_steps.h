/* The steps of filter_apply, in its order. The first three narrow every metric of a profile that
 * has not been reweighed, and leave emptied nodes for the last to drop. */
#pragma once

#include "common/profile/filter.h"

int filter_resolve_range(const struct filter *filter, const struct profile *profile,
                         struct time_range *range, struct error *error);

int filter_threads(const struct filter *filter, struct profile *profile, struct error *error);
int filter_time(struct time_range range, struct profile *profile);
int filter_labels(const struct patterns *patterns, struct profile *profile, struct error *error);
int filter_functions(const struct filter *filter, struct profile *profile, struct error *error);

/* Hangs labelled time from a frame for each label. */
int filter_show_labels(struct profile *profile);
