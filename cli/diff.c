#include <math.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/diff_ranges.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/output_file.h"
#include "common/format/html.h"
#include "common/profile/merge.h"
#include "common/profile/pattern.h"
#include "common/view/diff_report.h"

#define UNEQUAL_SHARE 0.001

enum {
    EXIT_REGRESSION = 3,
    EXIT_TOO_FEW_SAMPLES = 4
};

enum form {
    FORM_UNSET,
    FORM_TEXT,
    FORM_JSON,
    FORM_HTML
};

static const char *const form_names[] = {"text", "json", "html", NULL};

struct diff_settings {
    struct source source; /* first, so that its option tables need no offset */
    const char *path;
    enum form form;
    bool json;
    uint32_t limit;
    double per[DIFF_SIDES];
    struct view_percent fail_above;
};

static int parse_form(const char *text, void *field, struct error *error)
{
    int choice = options_choice(text, form_names, error);
    *(enum form *)field = choice < 0 ? FORM_UNSET : FORM_TEXT + choice;
    return choice < 0 ? choice : 0;
}

static int parse_per(const char *text, void *field, struct error *error)
{
    double *per = field;
    const char *next = text;
    for (int i = 0; i < DIFF_SIDES; i++) {
        char *end;
        per[i] = strtod(next, &end);
        if (*end != (i == DIFF_BEFORE ? ',' : '\0') || !(per[i] >= 1e-9 && per[i] <= 1e18))
            return error_set(error, -EINVAL, "'%s' is not two positive numbers such as 1000,1250",
                             text);
        next = end + 1;
    }
    return 0;
}

#define FIELD(name) offsetof(struct diff_settings, name)

static const struct option_spec options[] = {
    {"per", 0, "N,M", parse_per, FIELD(per), "the units of work, such as requests, in each"},
    {"fail-above", 0, "P%", view_parse_percent, FIELD(fail_above),
     "exit 3 if the time grew by more, 4 if that cannot be told"},
    {"output", 'o', "FILE", option_text, FIELD(path), "write there, not to standard output"},
    {"format", 0, "F", parse_form, FIELD(form), "text, json or html; with -o, from the extension"},
    {"json", 0, NULL, option_flag, FIELD(json), "the same as --format json"},
    {"limit", 'n', "N", option_count, FIELD(limit),
     "rows of a table (30 on a terminal, otherwise all)"},
    {0},
};

static enum form form_of(const struct diff_settings *settings)
{
    if (settings->form || settings->json)
        return settings->form ?: FORM_JSON;
    const char *dot = settings->path ? strrchr(settings->path, '.') : NULL;
    int choice = dot ? options_choice(dot + 1, form_names, NULL) : -1;
    return choice < 0 ? FORM_TEXT : FORM_TEXT + choice;
}

static bool has_function(const struct profile *profile, const char *pattern)
{
    return pattern_mark_functions(profile, pattern, NULL, 0, NULL) == 0;
}

/* A function to exclude need be in one of the profiles only; one to focus on must be in both. */
static int narrow(const struct diff_settings *settings, struct profile *profiles, char **paths,
                  struct error *error)
{
    const struct patterns *exclude = &settings->source.filter.exclude;
    struct filter filters[DIFF_SIDES] = {settings->source.filter, settings->source.filter};
    for (int side = 0; side < DIFF_SIDES; side++) {
        struct patterns *kept = &filters[side].exclude;
        kept->count = 0;
        for (size_t i = 0; i < exclude->count; i++)
            if (has_function(&profiles[side], exclude->items[i]) ||
                !has_function(&profiles[!side], exclude->items[i]))
                kept->items[kept->count++] = exclude->items[i];
    }
    for (int side = 0; side < DIFF_SIDES; side++) {
        int result = filter_apply(&filters[side], &profiles[side], error);
        if (!result && settings->fail_above.given && !profile_weight(&profiles[side]))
            result =
                error_set(error, -ENOENT, "no samples are selected, so there is nothing to judge");
        if (result < 0)
            return error_set(error, result, "%s: %s", paths[side],
                             result == -ENOMEM ? "out of memory" : error->message);
    }
    return 0;
}

static int write_page(FILE *stream, const struct diff_report *report, struct error *error)
{
    AUTO_FREE char *heading = NULL;
    size_t length;
    FILE *memory = open_memstream(&heading, &length);
    if (!memory)
        return -ENOMEM;
    struct screen screen = screen_of(memory);
    int result = diff_report_heading(&screen, report);
    if (fclose(memory) != 0 || result < 0)
        return -ENOMEM;
    const struct profile *before = report->diff->sides[DIFF_BEFORE].profile;
    AUTO(merger_deinit) struct merger merger = {0};
    AUTO(profile_deinit) struct profile both = {0};
    return merger_add(&merger, before, error) ?: merger_add(&merger, report->diff->sides[DIFF_AFTER].profile, error) ?: merger_finish(&merger, &both, error)
               ?: html_write_diff(stream, report->diff, &both, before->threads.count, heading, error);
}

static int compare(const struct diff_settings *settings, const struct profile *profiles,
                   char **paths, struct output_file *file, struct error *error)
{
    AUTO(diff_deinit) struct diff diff;
    double per[DIFF_SIDES] = {settings->per[DIFF_BEFORE] ?: 1, settings->per[DIFF_AFTER] ?: 1};
    int result = diff_init(&diff, &profiles[DIFF_BEFORE], &profiles[DIFF_AFTER], per, error);
    if (result < 0)
        return result;
    struct diff_gate gate = {DIFF_PASS};
    struct diff_report report = {
        &diff, {paths[DIFF_BEFORE], paths[DIFF_AFTER]}, .limit = settings->limit};
    if (settings->fail_above.given) {
        gate = diff_judge(&diff, settings->fail_above.value);
        report.gate = &gate;
    }
    enum form form = form_of(settings);
    result = form == FORM_HTML   ? write_page(file->stream, &report, error)
             : form == FORM_JSON ? diff_report_json(file->stream, &report)
                                 : diff_report_print(file->stream, &report);
    result = result ?: output_file_commit(file, error);
    if (result < 0 || gate.verdict == DIFF_PASS)
        return result;
    bool regression = gate.verdict == DIFF_REGRESSION;
    command_say(regression ? "regression: the %s grew by more than %g%%"
                           : "too few samples to tell whether the %s grew by more than %g%%",
                profiles[DIFF_AFTER].recording.unit == UNIT_BYTES ? "bytes" : "time",
                gate.limit_percent);
    return regression ? EXIT_REGRESSION : EXIT_TOO_FEW_SAMPLES;
}

/* Ranges that hold different lengths of time are compared by the second. */
static int even_out(struct diff_settings *settings, struct diff_inputs *inputs)
{
    double before = (double)inputs->held_ns[DIFF_BEFORE],
           after = (double)inputs->held_ns[DIFF_AFTER];
    if (settings->per[DIFF_BEFORE] || !before || !after ||
        fabs(before - after) < UNEQUAL_SHARE * before)
        return 0;
    for (int side = 0; side < DIFF_SIDES; side++)
        settings->per[side] = ceil((double)inputs->held_ns[side] / NS_PER_MS) / 1000;
    return profile_add_note(
        &inputs->profiles[DIFF_AFTER],
        "The ranges hold different lengths of time, so the unit of work is one second.");
}

static int run(void *opaque, const struct operands *operands, struct error *error)
{
    struct diff_settings *settings = opaque;
    AUTO(output_file_deinit) struct output_file file = {0};
    AUTO(diff_inputs_deinit) struct diff_inputs inputs = {0};
    char *names[DIFF_SIDES] = {inputs.names[DIFF_BEFORE].message, inputs.names[DIFF_AFTER].message};
    return output_file_open(&file, settings->path, error)
               ?: diff_inputs_read(&inputs, &settings->source, operands, error)
               ?: even_out(settings, &inputs)
               ?: narrow(settings, inputs.profiles, names, error)
               ?: compare(settings, inputs.profiles, names, &file, error);
}

const struct command diff_command = {
    .name = "diff",
    .usage = "[BEFORE [AFTER]] [OPTIONS]",
    .summary = "Compare two profiles, or gate a build on the change",
    .description =
        "Each is a file, or a range of the history such as 03:00..03:10. Without AFTER, that\n"
        "is the range of --since and --until; without BEFORE, that is the time just before it.\n"
        "Functions are matched by name. Changes within sampling error are left out.\n"
        "Exit status: 0 passed, 1 error (such as a function that is absent), 2 misuse,\n"
        "3 regression, 4 too few samples.\n",
    .examples = "profctl diff old.msgpack new.msgpack --per 81000,405000\n"
                "profctl diff old.msgpack new.msgpack -o changes.html\n"
                "profctl diff 02:00..02:10 03:10..03:20 --service web\n"
                "profctl diff old.msgpack new.msgpack --focus parse --fail-above 20%\n",
    .options = (const struct option_group[]){{options},
                                             {source_filter_options},
                                             {source_file_options},
                                             SOURCE_HISTORY_GROUPS,
                                             {selection_socket_options},
                                             {0}},
    .settings_bytes = sizeof(struct diff_settings),
    .max_operands = 2,
    .run = run,
};
