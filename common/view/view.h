/* The views of `profctl report`, each as text and as JSON. */
#pragma once

#include "common/base/options.h"
#include "common/profile/totals.h"
#include "common/view/json_report.h"
#include "common/view/screen.h"

#define VIEW_NAMES "summary, tree, callers, flat, sample, lines, threads, timeline or heap"

struct view_percent {
    bool given;
    double value;
};

option_parser view_parse_percent; /* struct view_percent: 20 or 20%, not negative */

/* Zero leaves the choice to the view. */
struct view_options {
    bool json;
    bool by_total;                   /* flat: sort by total time, not self time */
    uint32_t limit;                  /* rows of a table */
    uint32_t depth;                  /* levels of a tree */
    struct view_percent min_percent; /* of the whole, for a row to be shown */
    const char *source_directory;    /* lines: where else to look for the files */
    const char *saved_path;          /* summary: see summary_print */
    const char *opener;              /* summary: the command for that file, if not profctl */
    bool from_stream; /* summary: the profile came from a pipe, so no command can follow */
};

/* Each function writes what follows the heading, and returns 0 or -ENOMEM. */
struct view {
    const char *name;
    bool own_heading;
    int (*print)(const struct screen *screen, const struct profile *profile,
                 const struct view_options *options);
    int (*json)(struct json_report *report, const struct profile *profile,
                const struct view_options *options);
};

extern const struct view summary_view, tree_view, callers_view, flat_view, sample_view, lines_view,
    threads_view, timeline_view, heap_view;

/* NULL if there is none of that name. */
const struct view *view_find(const char *name);

/* The profile's frames must be named and its totals summed. No other thread may use the stream,
 * then or later. 0 or -ENOMEM. */
int view_write(const struct view *view, FILE *stream, const struct profile *profile,
               const struct view_options *options);

/* For the views themselves. */

/* The least weight that is shown. */
uint64_t view_min_weight(const struct view_options *options, uint64_t whole, double usual_percent);

/* How many rows of a table to show at most; a terminal gets the first few. `screen` may be NULL. */
size_t view_row_limit(const struct view_options *options, const struct screen *screen);

/* Says how to see the rows that were left out, if any were. */
void view_print_rest(const struct screen *screen, size_t shown, size_t count);
