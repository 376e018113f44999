#include "common/view/diff_report.h"

#include <errno.h>
#include <math.h>

#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/heading.h"

#define UNEQUAL_WINDOWS 0.1
#define UNEQUAL_LOSSES 0.05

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

static void print_table(const struct screen *screen, const struct diff_report *report,
                        bool by_total)
{
    struct diff *diff = report->diff;
    size_t limit = view_row_limit(&(struct view_options){.limit = report->limit}, screen);
    size_t shown = 0, changed = 0;
    diff_sort(diff, by_total);
    fputc('\n', screen->stream);
    screen_heading(screen, "%9s %8s %9s %9s %13s  Function, by %s", "Change", "+/-", "Before",
                   "After", "Share", by_total ? "total" : "self");
    ARRAY_EACH (row, &diff->rows) {
        const struct diff_figure *figure = by_total ? &row->total : &row->self;
        if (!diff_is_significant(figure) || changed++ >= limit)
            continue;
        shown++;
        screen_style(screen, diff_change(figure) > 0 ? STYLE_RED : STYLE_BLUE);
        int used = fprintf(screen->stream, "%9s", show_signed(diff, diff_change(figure)).text);
        screen_style(screen, STYLE_PLAIN);
        used += fprintf(screen->stream, " %8s %9s %9s %6s %6s  ", show(diff, figure->margin).text,
                        show(diff, figure->values[DIFF_BEFORE]).text,
                        show(diff, figure->values[DIFF_AFTER]).text,
                        amount_share(figure->percents[DIFF_BEFORE], 100).text,
                        amount_share(figure->percents[DIFF_AFTER], 100).text);
        text_write_fitted(screen->stream, row->name, screen_room(screen, (size_t)used));
        fputc('\n', screen->stream);
    }
    if (shown < changed)
        fprintf(screen->stream, "... and %zu more; see --limit\n", changed - shown);
    if (changed < diff->rows.count)
        fprintf(screen->stream, "%zu of %zu functions are within sampling error.\n",
                diff->rows.count - changed, diff->rows.count);
}

int diff_report_print(FILE *stream, const struct diff_report *report)
{
    struct screen screen = screen_of(stream);
    if (diff_report_heading(&screen, report) < 0)
        return -ENOMEM;
    print_table(&screen, report, false);
    print_table(&screen, report, true);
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
    return json_report_join(heading_json(side->profile), json_pack("{sf}", "per", side->per));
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
