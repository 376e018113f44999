/* The lines view: the source lines with the most self time. */
#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/function_label.h"
#include "common/view/source_files.h"
#include "common/view/view.h"

#define SOURCE_INDENT 2

static void print_line(const struct screen *screen, const struct totals *totals,
                       const struct total *row, const char *source)
{
    const struct profile *profile = totals->profile;
    FILE *stream = screen->stream;
    double whole = (double)totals->whole;
    bool wide = screen->columns >= SCREEN_WIDE_COLUMNS;
    size_t used = (size_t)fprintf(stream, "%6s ", amount_share((double)row->self, whole).text);
    if (wide)
        used += (size_t)fprintf(stream, "%9s  %6s ", amount_weight(profile, (double)row->self).text,
                                amount_share((double)row->total, whole).text);
    used += (size_t)fprintf(stream, " ");
    size_t indent = used + SOURCE_INDENT;
    if (row->line) {
        used += text_write_fitted(stream, basename(profile_text(profile, row->file)),
                                  screen_room(screen, used) / 2);
        used += (size_t)fprintf(stream, ":%u  ", row->line);
    }
    function_label_print(screen, profile, row, screen_room(screen, used), !row->line);
    fputc('\n', stream);
    if (!source)
        return;
    screen_style(screen, STYLE_DIM);
    fprintf(stream, "%*s", (int)indent, "");
    text_write_fitted(stream, source, screen_room(screen, indent));
    screen_style(screen, STYLE_PLAIN);
    fputc('\n', stream);
}

static json_t *line_json(const struct totals *totals, const struct total *row, const char *source)
{
    const struct profile *profile = totals->profile;
    return json_join(
        json_report_costs(profile, row->function, row->self, row->total, totals->whole),
        json_pack("{ss sI ss?}", "file", profile_text(profile, row->file), "line",
                  (json_int_t)row->line, "source", source));
}

/* To the screen or to the report, whichever is given. */
static int write_lines(const struct screen *screen, struct json_report *report,
                       const struct profile *profile, const struct view_options *options)
{
    AUTO(source_files_deinit) struct source_files sources = {options->source_directory};
    AUTO(totals_deinit) struct totals totals;
    if (totals_init(&totals, profile, TOTALS_BY_LINE) < 0)
        return -ENOMEM;
    uint64_t min_weight = view_min_weight(options, totals.whole, 0), without_line = 0;
    size_t shown = 0, count = 0;
    ARRAY_EACH (row, &totals.rows) {
        count += row->self > 0;
        if (!row->line && profile->functions.items[row->function].kind != FUNCTION_SYNTHETIC)
            without_line += row->self;
        if (row->self < min_weight || shown == view_row_limit(options, screen))
            continue;
        shown++;
        const char *source = source_files_line(&sources, profile, row->file, row->line);
        if (screen)
            print_line(screen, &totals, row, source);
        else
            json_report_row(report, line_json(&totals, row, source));
    }
    if (screen)
        view_print_rest(screen, shown, count);
    if (screen && without_line) {
        fputc('\n', screen->stream);
        screen_field(screen, "Note",
                     "%s is in code without line numbers, and is shown by function. Build it "
                     "with -g, or install its debug package.",
                     amount_share((double)without_line, (double)totals.whole).text);
    }
    return 0;
}

static int print_lines(const struct screen *screen, const struct profile *profile,
                       const struct view_options *options)
{
    screen_heading(screen, "  Self %s Line and function",
                   screen->columns >= SCREEN_WIDE_COLUMNS ? "            Total " : "");
    return write_lines(screen, NULL, profile, options);
}

static int lines_json(struct json_report *report, const struct profile *profile,
                      const struct view_options *options)
{
    json_report_list(report, "lines");
    return write_lines(NULL, report, profile, options);
}

const struct view lines_view = {"lines", .print = print_lines, .json = lines_json};
