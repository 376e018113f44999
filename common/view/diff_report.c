#include "common/view/diff_report.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/view/amount.h"
#include "common/view/function_label.h"
#include "common/view/heading.h"
#include "common/view/relays.h"

#define UNEQUAL_WINDOWS 0.1
#define UNEQUAL_LOSSES 0.05
#define BUSY_CORES 0.4
#define NEAR_ROWS 128 /* how far a row with the same totals is looked for */

static struct amount show(const struct diff *diff, double value)
{
    const struct profile *profile = diff->sides[DIFF_AFTER].profile;
    return amount_weight(profile, value * (double)amount_unit_weight(profile));
}

static struct amount show_signed(const struct diff *diff, double value)
{
    struct amount text;
    snprintf(text.text, sizeof text.text, "%c%s", value < 0 ? '-' : '+',
             show(diff, fabs(value)).text);
    return text;
}

static int print_side(const struct screen *screen, const struct diff_report *report, int index)
{
    const struct diff_side *side = &report->diff->sides[index];
    const struct profile *profile = side->profile;
    char per[64] = "";
    if (side->per != 1)
        snprintf(per, sizeof per, " for %.15g units of work", side->per);
    screen_field(screen, index == DIFF_BEFORE ? "Before" : "After", "%s: %s%s",
                 report->paths[index],
                 amount_with_unit(profile, (double)profile_weight(profile)).text, per);
    return heading_print_accounts(screen, profile);
}

static void print_gate(const struct screen *screen, const struct diff_gate *gate)
{
    static const char *const verdicts[] = {[DIFF_PASS] = "passed",
                                           [DIFF_REGRESSION] = "REGRESSION",
                                           [DIFF_TOO_FEW_SAMPLES] =
                                               "too few samples to tell; record for longer"};
    screen_field(
        screen, "Gate", "%s: the change is between %+.1f%% and %+.1f%%, and the limit %+g%%",
        verdicts[gate->verdict], gate->low_percent, gate->high_percent, gate->limit_percent);
}

/* Such a process may have done as much work as its time allowed. */
static bool stayed_busy(const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    return !recording->imported && !recording->reweighed && profile->threads.count &&
           !profile->threads.items[0].exit_ns &&
           (double)profile_weight_before_selection(profile) >
               BUSY_CORES * (double)recording->duration_ns;
}

int diff_report_heading(const struct screen *screen, const struct diff_report *report)
{
    const struct diff *diff = report->diff;
    const struct diff_side *before = &diff->sides[DIFF_BEFORE], *after = &diff->sides[DIFF_AFTER];
    bool per_unit = before->per != 1 || after->per != 1;
    screen_heading(screen, "Changes in %s", heading_target(after->profile).text);
    double change = diff_change(&diff->whole);
    screen_field(screen, "Change", "%s to %s%s: %s +/- %s (%+.1f%%)%s",
                 show(diff, diff->whole.values[DIFF_BEFORE]).text,
                 show(diff, diff->whole.values[DIFF_AFTER]).text,
                 per_unit ? " per unit of work" : "", show_signed(diff, change).text,
                 show(diff, diff->whole.margin).text,
                 amount_percent(change, diff->whole.values[DIFF_BEFORE]),
                 diff_is_significant(&diff->whole) ? "" : ", within sampling error");
    double first = (double)before->profile->recording.duration_ns;
    double second = (double)after->profile->recording.duration_ns;
    if (!per_unit && fmin(first, second) > 0 && fabs(first - second) > UNEQUAL_WINDOWS * first)
        screen_field(
            screen, "Note",
            "The recordings lasted %s and %s. Unless both did the same work, give --per N,M.",
            amount_time(first).text, amount_time(second).text);
    else if (!per_unit && stayed_busy(before->profile) && stayed_busy(after->profile))
        screen_field(screen, "Note",
                     "A busy server does more work when it gets faster. Unless its load was fixed, "
                     "give the requests in each with --per N,M.");
    if (fabs(before->seen - after->seen) > UNEQUAL_LOSSES)
        screen_field(screen, "Note",
                     "Whole stacks cover %s of the time before and %s after, so the selection "
                     "misses more on one side. The ledgers say why.",
                     amount_share(before->seen, 1).text, amount_share(after->seen, 1).text);
    if (before->counts_events || after->counts_events)
        screen_field(screen, "Note",
                     "The counts look like cycles or other events, so the number of samples is "
                     "estimated, and the margins may be too wide. For exact ones, fold the output "
                     "of `perf script -F -period`.");
    if (report->gate)
        print_gate(screen, report->gate);
    return print_side(screen, report, DIFF_BEFORE) ?: print_side(screen, report, DIFF_AFTER);
}

static void print_row(const struct screen *screen, const struct diff *diff,
                      const struct diff_row *row, const struct diff_figure *figure)
{
    screen_style(screen, diff_change(figure) > 0 ? STYLE_RED : STYLE_BLUE);
    int used = fprintf(screen->stream, "%9s", show_signed(diff, diff_change(figure)).text);
    screen_style(screen, STYLE_PLAIN);
    used += fprintf(screen->stream, " %8s %9s %9s %6s %6s  ", show(diff, figure->margin).text,
                    show(diff, figure->values[DIFF_BEFORE]).text,
                    show(diff, figure->values[DIFF_AFTER]).text,
                    amount_share(figure->percents[DIFF_BEFORE], 100).text,
                    amount_share(figure->percents[DIFF_AFTER], 100).text);
    function_label_print(screen, diff->sides[row->side].profile, &row->source,
                         screen_room(screen, (size_t)used), false);
    fputc('\n', screen->stream);
}

/* One that is new or gone may be the very change. */
static bool is_old_relay(const struct diff_row *row, const bool *relays)
{
    return row->side == DIFF_AFTER && row->total.values[DIFF_BEFORE] > 0 &&
           relays[row->source.function];
}

/* Whether the row only repeats the totals of one that says more. The rows are sorted by total. */
static bool is_repeat(const struct diff *diff, const struct diff_row *row, const bool *relays)
{
    if (!is_old_relay(row, relays))
        return false;
    size_t place = (size_t)(row - diff->rows.items);
    for (size_t i = place - MIN(place, NEAR_ROWS); i < MIN(place + NEAR_ROWS, diff->rows.count);
         i++) {
        const struct diff_row *other = &diff->rows.items[i];
        if (other->total.values[DIFF_BEFORE] == row->total.values[DIFF_BEFORE] &&
            other->total.values[DIFF_AFTER] == row->total.values[DIFF_AFTER] &&
            !is_old_relay(other, relays))
            return true;
    }
    return false;
}

/* By total if there are `relays`, which are those of the later profile. */
static void print_table(const struct screen *screen, const struct diff_report *report,
                        const bool *relays)
{
    struct diff *diff = report->diff;
    size_t limit = view_row_limit(&(struct view_options){.limit = report->limit}, screen);
    size_t listed = 0, repeats = 0;
    const char *kind = relays ? "total" : "self";
    diff_sort(diff, relays != NULL);
    fputc('\n', screen->stream);
    ARRAY_EACH (row, &diff->rows) {
        const struct diff_figure *figure = relays ? &row->total : &row->self;
        if (!diff_is_significant(figure))
            continue;
        if (relays && is_repeat(diff, row, relays)) {
            repeats++;
            continue;
        }
        if (!listed)
            screen_heading(screen, "%9s %8s %9s %9s %13s  Function, by %s", "Change", "+/-",
                           "Before", "After", "Share", kind);
        if (listed++ < limit)
            print_row(screen, diff, row, figure);
    }
    if (listed > limit)
        fprintf(screen->stream, "... and %zu more; see --limit\n", listed - limit);
    if (repeats)
        fprintf(screen->stream, "Left out: %zu caller%s with the same figures.\n", repeats,
                repeats == 1 ? "" : "s");
    if (listed + repeats < diff->rows.count)
        fprintf(screen->stream, "%zu of %zu functions are within sampling error%s%s.\n",
                diff->rows.count - listed - repeats, diff->rows.count, listed ? "" : ", by ",
                listed ? "" : kind);
}

int diff_report_print(FILE *stream, const struct diff_report *report)
{
    struct screen screen = screen_of(stream);
    AUTO(call_tree_deinit) struct call_tree tree = {0};
    if (call_tree_init(&tree, report->diff->sides[DIFF_AFTER].profile,
                       (struct call_tree_options){.by_name = true}) < 0)
        return -ENOMEM;
    AUTO_FREE bool *relays = relays_find(&tree);
    if (!relays || diff_report_heading(&screen, report) < 0)
        return -ENOMEM;
    print_table(&screen, report, NULL);
    print_table(&screen, report, relays);
    return 0;
}

static json_t *figure_json(const struct diff_figure *figure)
{
    return json_pack("{sf sf sf sf sb sf sf sf}", "before", figure->values[DIFF_BEFORE], "after",
                     figure->values[DIFF_AFTER], "change", diff_change(figure), "margin",
                     figure->margin, "significant", diff_is_significant(figure), "before_percent",
                     figure->percents[DIFF_BEFORE], "after_percent", figure->percents[DIFF_AFTER],
                     "percent_margin", figure->percent_margin);
}

static json_t *side_json(const struct diff_side *side)
{
    return json_join(heading_json(side->profile), json_pack("{sf}", "per", side->per));
}

static json_t *gate_json(const struct diff_gate *gate)
{
    static const char *const verdicts[] = {[DIFF_PASS] = "pass",
                                           [DIFF_REGRESSION] = "regression",
                                           [DIFF_TOO_FEW_SAMPLES] = "too_few_samples"};
    return !gate ? json_null()
                 : json_pack("{ss sf sf sf}", "verdict", verdicts[gate->verdict], "limit_percent",
                             gate->limit_percent, "low_percent", gate->low_percent, "high_percent",
                             gate->high_percent);
}

int diff_report_json(FILE *stream, const struct diff_report *report)
{
    const struct diff *diff = report->diff;
    struct json_report json = json_report_begin(
        stream,
        json_pack("{ss so so so so}", "unit", amount_unit_name(diff->sides[DIFF_AFTER].profile),
                  "before", side_json(&diff->sides[DIFF_BEFORE]), "after",
                  side_json(&diff->sides[DIFF_AFTER]), "whole", figure_json(&diff->whole), "gate",
                  gate_json(report->gate)));
    json_report_list(&json, "functions");
    for (size_t i = 0; i < diff->rows.count && i < (report->limit ?: SIZE_MAX); i++) {
        const struct diff_row *row = &diff->rows.items[i];
        json_report_row(&json,
                        json_pack("{ss so so}", "name", row->name, "self", figure_json(&row->self),
                                  "total", figure_json(&row->total)));
    }
    return json_report_end(&json);
}
