/* What happened when: the facts that the timeline view lists and the summary picks from. */
#pragma once

#include "common/profile/bursts.h"
#include "common/profile/label_totals.h"
#include "common/profile/marker_totals.h"
#include "common/profile/memory_curve.h"
#include "common/view/amount.h"
#include "common/view/json_report.h"

struct chronicle {
    const struct profile *profile;
    struct tracks tracks; /* empty for a profile without timed rows */
    struct bursts bursts;
    struct marker_totals markers;
    struct memory_curve memory;
    struct label_totals labels;
};

/* 0 or -ENOMEM; deinitialize in either case. */
int chronicle_init(struct chronicle *chronicle, const struct profile *profile);
/* The same, with tracks of that shape even if they have no times. */
int chronicle_init_for_export(struct chronicle *chronicle, const struct profile *profile,
                              struct call_tree_options shape);
void chronicle_deinit(struct chronicle *chronicle);

/* The values of --since and --until that keep all of a window and little else. */
struct zoom {
    struct amount since, until;
};

struct zoom chronicle_zoom(const struct profile *profile, struct time_window window,
                           enum clock_form form);

static inline struct time_window chronicle_marker_window(const struct profile_marker *marker)
{
    return (struct time_window){marker->time_ns, marker->time_ns + marker->duration_ns};
}

/* Writes `memory`, and the lists `bursts`, `responsiveness`, `markers` and `labels`. No list, inner
 * ones included, has more than `limit` rows. */
void chronicle_write_json(struct json_report *report, const struct chronicle *chronicle,
                          size_t limit);
