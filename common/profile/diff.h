/* Compares two profiles, function by function.
 *
 * Samples arrive by chance, so n of them are uncertain by the root of n. Every figure here has a
 * margin from that, and a change within its margin is noise. Values are in the profiles' unit
 * (nanoseconds, samples or bytes), for each unit of work. */
#pragma once

#include "common/base/error.h"
#include "common/profile/totals.h"

enum {
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_SIDES
};

struct diff_side {
    const struct profile *profile;
    double per;         /* units of work */
    double grain;       /* the value of one sample */
    double all;         /* before any focus: what shares are of */
    double seen;        /* the part of the time in which a selection could find what it looks for */
    bool counts_events; /* its counts are too large to be samples, so `grain` is an estimate */
};

struct diff_figure {
    double values[DIFF_SIDES], percents[DIFF_SIDES];
    double margin, percent_margin; /* of the change in each */
};

struct diff_row {
    const char *name; /* borrowed from a profile */
    struct diff_figure self, total;
    int side;            /* the later one that has the function */
    struct total source; /* its row there */
};

struct diff {
    struct diff_side sides[DIFF_SIDES];
    struct diff_figure whole;
    ARRAY(struct diff_row) rows;
    double z; /* standard errors in a row's margin: chance exceeds any in under 1 diff of 20 */
};

enum diff_verdict {
    DIFF_PASS,
    DIFF_REGRESSION,
    DIFF_TOO_FEW_SAMPLES, /* the limit lies within the margin */
};

struct diff_gate {
    enum diff_verdict verdict;
    double limit_percent;
    double low_percent, high_percent; /* the growth of the whole, with 95% confidence */
};

/* Functions are matched by name. Borrows the profiles. Deinitialize also after a failure. */
int diff_init(struct diff *diff, const struct profile *before, const struct profile *after,
              const double per[DIFF_SIDES], struct error *error);
void diff_deinit(struct diff *diff);

/* The largest change first. */
void diff_sort(struct diff *diff, bool by_total);

/* Whether the whole grew by more than the limit. Neither side's whole may be 0. If one side has
 * lost more of its stacks than the other, the interval covers both that those held nothing of what
 * is selected, and that they held their share. */
struct diff_gate diff_judge(const struct diff *diff, double limit_percent);

static inline double diff_change(const struct diff_figure *figure)
{
    return figure->values[DIFF_AFTER] - figure->values[DIFF_BEFORE];
}

static inline bool diff_is_significant(const struct diff_figure *figure)
{
    return __builtin_fabs(diff_change(figure)) > figure->margin;
}
