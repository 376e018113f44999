/* What the fuzzers of the profile readers share: whatever is accepted must survive every view,
 * operation and format, and come back from a snapshot with the same weight. */
#pragma once

#include <string.h>

#include "common/base/cleanup.h"
#include "common/format/format.h"
#include "common/format/import.h"
#include "common/profile/diff.h"
#include "common/profile/filter.h"
#include "common/profile/merge.h"
#include "common/profile/metric.h"
#include "common/view/view.h"

#define MAX_GECKO_ROWS 10000

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_format(const struct profile *profile, const char *name)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;
    const struct format *format;
    FILE *stream = open_memstream(&bytes, &length);
    require(format_choose(name, NULL, &format, NULL) == 0);
    require(format->write(stream, profile, &(struct format_options){true}, NULL) == 0);
    fclose(stream);
    if (strcmp(name, "msgpack") != 0)
        return;
    AUTO(profile_deinit) struct profile copy;
    require(import_bytes(&copy, bytes, length, &(struct import_options){0}, NULL, NULL) == 0);
    require(profile_weight(&copy) == profile_weight(profile));
}

static void check_operations(const struct profile *profile, size_t choice)
{
    AUTO(profile_deinit) struct profile copy;
    AUTO(diff_deinit) struct diff diff;
    require(profile_copy(&copy, profile) == 0);
    require(diff_init(&diff, profile, profile, (double[]){1, 2}, NULL) == 0);
    struct filter filter = {
        .threads = {{"*1"}, choice & 1},
        .since = {choice & 2 ? MOMENT_BEFORE_END : MOMENT_NONE, 1000000000, "1s"},
        .focus = {{"*a*"}, choice >> 2 & 1},
        .exclude = {{"*s*"}, 1}};
    filter.keeps_metrics = true;
    AUTO(merger_deinit)
    struct merger merger = {.consecutive = choice >> 3 & 1, .keeps_times = !(choice >> 3 & 1)};
    AUTO(profile_deinit) struct profile sum = {0};
    if (filter_apply(&filter, &copy, NULL) == 0 && merger_add(&merger, &copy, NULL) == 0 &&
        merger_add(&merger, profile, NULL) == 0 && merger_finish(&merger, &sum, NULL) == 0)
        check_format(&sum, "msgpack");
}

/* The input's length picks one view and one format, which keeps each run short. */
static int check_import(const uint8_t *data, size_t size)
{
    static const char *const formats[] = {"folded", "pprof", "speedscope", "html", "svg", "gecko"};
    static const struct view *const views[] = {&summary_view, &tree_view,    &callers_view,
                                               &flat_view,    &sample_view,  &threads_view,
                                               &lines_view,   &timeline_view};
    AUTO(profile_deinit) struct profile profile;
    if (import_bytes(&profile, data, size, &(struct import_options){0}, NULL, NULL) < 0)
        return 0;
    check_format(&profile, "msgpack");
    check_operations(&profile, size / LENGTH(formats));
    require(metric_apply(&profile) == 0);
    bool small = profile_weight(&profile) / profile_grain(&profile) < MAX_GECKO_ROWS;
    check_format(&profile, formats[size % (LENGTH(formats) - !small)]);

    ARRAY_EACH (function, &profile.functions)
        function->file = 0; /* or the lines view would read whatever files the input names */
    FILE *sink = fopen("/dev/null", "w");
    for (int json = 0; json < 2; json++)
        require(view_write(views[size % LENGTH(views)], sink, &profile,
                           &(struct view_options){json}) == 0);
    fclose(sink);
    return 0;
}
