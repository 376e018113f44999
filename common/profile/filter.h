/* The tree operations. They narrow a reader's own copy of a profile, so that every view and
 * export needs to know nothing of them. */
#pragma once

#include "common/profile/moment.h"

#define FILTER_MAX_PATTERNS 32
#define FILTER_EXCLUDED "[excluded]" /* takes the time of an excluded function without a caller */

/* Names or globs; see pattern.h. */
struct patterns {
    const char *items[FILTER_MAX_PATTERNS];
    size_t count;
};

struct filter {
    struct patterns processes, threads; /* keep those that match any, by id or name */
    struct moment since, until;         /* keep the samples in between */
    struct patterns labels;  /* keep the time that has one of the values given for each key */
    struct patterns focus;   /* keep the stacks that pass through every one */
    struct patterns exclude; /* cut stacks there, and charge the caller */
    bool label_frames;       /* labels become the outermost frames */
    bool keeps_metrics;      /* do not reweigh the nodes, since a snapshot is to be saved */
};

option_parser patterns_add; /* struct patterns */

/* Also weighs the nodes by the chosen metric; after that, only functions can be filtered again.
 * The ledger keeps to the chosen threads; what else is taken out is counted in `hidden_ns`.
 * Focus is judged on stacks as they were before any cut. -ENOENT for a pattern that matches
 * nothing, -ERANGE for a time that is not held. After a failure the profile is only to be freed. */
int filter_apply(const struct filter *filter, struct profile *profile, struct error *error);
