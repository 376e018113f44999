/* A diff as text and as JSON. */
#pragma once

#include "common/profile/diff.h"
#include "common/view/view.h"

struct diff_report {
    struct diff *diff; /* its rows are sorted anew */
    const char *paths[DIFF_SIDES];
    const struct diff_gate *gate; /* may be NULL */
    uint32_t limit;               /* rows of a table; 0 for the usual */
};

/* Each returns 0 or -ENOMEM. */
int diff_report_print(FILE *stream, const struct diff_report *report);
int diff_report_json(FILE *stream, const struct diff_report *report);

/* The part above the tables: a title, the verdict, and the two profiles with their ledgers. */
int diff_report_heading(const struct screen *screen, const struct diff_report *report);
