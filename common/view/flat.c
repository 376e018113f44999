/* The flat view: every function's self and total time. */
#include <errno.h>

#include "common/base/cleanup.h"
#include "common/view/amount.h"
#include "common/view/function_label.h"
#include "common/view/view.h"

/* Sorts the rows, and says how many to show. */
static size_t arrange(struct totals *totals, const struct view_options *options,
                      const struct screen *screen)
{
    if (options->by_total)
        totals_sort(totals, CALLS_BY_TOTAL);
    uint64_t min_weight =
        options->min_percent.value > 0 ? view_min_weight(options, totals->whole, 0) : 0;
    size_t count = 0, limit = view_row_limit(options, screen);
    for (; count < totals->rows.count && count < limit; count++) {
        const struct total *row = &totals->rows.items[count];
        if ((options->by_total ? row->total : row->self) < min_weight)
            break;
    }
    return count;
}

static int print_flat(const struct screen *screen, const struct profile *profile,
                      const struct view_options *options)
{
    AUTO(totals_deinit) struct totals totals;
    if (totals_init(&totals, profile, TOTALS_BY_FUNCTION) < 0)
        return -ENOMEM;
    size_t shown = arrange(&totals, options, screen);
    bool wide = screen->columns >= SCREEN_WIDE_COLUMNS;
    screen_heading(screen, wide ? "  Self             Total            Function"
                                : "  Self   Total  Function");
    for (size_t i = 0; i < shown; i++) {
        const struct total *row = &totals.rows.items[i];
        double self = (double)row->self, total = (double)row->total, whole = (double)totals.whole;
        int used = 0;
        for (int side = 0; side < 2; side++) {
            double weight = side ? total : self;
            used += fprintf(screen->stream, "%6s ", amount_share(weight, whole).text);
            used +=
                fprintf(screen->stream, wide ? "%9s  " : " ", amount_weight(profile, weight).text);
        }
        function_label_print(screen, profile, row, screen_room(screen, (size_t)used), true);
        fputc('\n', screen->stream);
    }
    view_print_rest(screen, shown, totals.rows.count);
    return 0;
}

static int flat_json(struct json_report *report, const struct profile *profile,
                     const struct view_options *options)
{
    AUTO(totals_deinit) struct totals totals;
    if (totals_init(&totals, profile, TOTALS_BY_FUNCTION) < 0)
        return -ENOMEM;
    size_t shown = arrange(&totals, options, NULL);
    json_report_list(report, "functions");
    for (size_t i = 0; i < shown; i++) {
        const struct total *row = &totals.rows.items[i];
        json_t *json =
            json_report_costs(profile, row->function, row->self, row->total, totals.whole);
        if (row->named_caller != PROFILE_NONE)
            json = json_join(json, json_pack("{ss}", "under",
                                             profile_function_name(profile, row->named_caller)));
        json_report_row(report, json);
    }
    return 0;
}

const struct view flat_view = {"flat", .print = print_flat, .json = flat_json};
