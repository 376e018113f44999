#include "common/view/view.h"

#include <errno.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/text.h"
#include "common/view/heading.h"

#define TERMINAL_ROWS 30

static const struct view *const views[] = {&summary_view, &tree_view,     &callers_view,
                                           &flat_view,    &sample_view,   &lines_view,
                                           &threads_view, &timeline_view, &heap_view};

const struct view *view_find(const char *name)
{
    for (size_t i = 0; i < LENGTH(views); i++)
        if (strcasecmp(views[i]->name, name) == 0)
            return views[i];
    return NULL;
}

int view_parse_percent(const char *text, void *field, struct error *error)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !(value >= 0 && value <= 1e9))
        return error_set(error, -EINVAL, "'%s' is not a percentage such as 20%% or 0.5", text);
    *(struct view_percent *)field = (struct view_percent){true, value};
    return 0;
}

int view_write(const struct view *view, FILE *stream, const struct profile *profile,
               const struct view_options *options)
{
    __fsetlocking(stream, FSETLOCKING_BYCALLER); /* a line is written in many small pieces */
    if (options->json) {
        struct json_report report =
            json_report_begin(stream, json_pack("{ss}", "view", view->name));
        json_report_members(&report, heading_json(profile));
        int result = view->json(&report, profile, options);
        return json_report_end(&report) ?: result;
    }
    struct screen screen = screen_of(stream);
    if (view->own_heading)
        return view->print(&screen, profile, options);
    int result = heading_print(&screen, profile);
    if (result == 0 && !profile_weight(profile) && view != &threads_view && view != &timeline_view)
        fputs("No samples.\n", stream);
    else if (result == 0)
        result = view->print(&screen, profile, options);
    return result;
}

uint64_t view_min_weight(const struct view_options *options, uint64_t whole, double usual_percent)
{
    double percent = options->min_percent.given ? options->min_percent.value
                     : options->json            ? 0
                                                : usual_percent;
    return (uint64_t)((double)whole * MIN(percent, 101) / 100) ?: 1;
}

size_t view_row_limit(const struct view_options *options, const struct screen *screen)
{
    return options->limit ?: screen && screen->terminal ? TERMINAL_ROWS : SIZE_MAX;
}

void view_print_rest(const struct screen *screen, size_t shown, size_t count)
{
    if (shown == count)
        return;
    char text[80];
    snprintf(text, sizeof text, "... and %zu more; see --limit and --min-percent", count - shown);
    screen_style(screen, STYLE_DIM);
    text_write_wrapped(screen->stream, text, 0, screen->columns);
    screen_style(screen, STYLE_PLAIN);
}
