#include <errno.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/source.h"
#include "common/base/cleanup.h"
#include "common/view/view.h"

struct report_settings {
    struct source source; /* first, so that its option tables need no offset */
    const struct view *view;
    struct view_options options;
};

static int parse_view(const char *text, void *field, struct error *error)
{
    const struct view **view = field;
    *view = view_find(text);
    return *view ? 0 : error_set(error, -EINVAL, "'%s' is not one of " VIEW_NAMES, text);
}

static int parse_sort(const char *text, void *field, struct error *error)
{
    int choice = options_choice(text, (const char *const[]){"self", "total", NULL}, error);
    *(bool *)field = choice == 1;
    return choice < 0 ? choice : 0;
}

#define FIELD(name) offsetof(struct report_settings, name)

static const struct option_spec options[] = {
    {"view", 0, "V", parse_view, FIELD(view), VIEW_NAMES},
    {"json", 0, NULL, option_flag, FIELD(options.json), "the same view as JSON"},
    {"limit", 'n', "N", option_count, FIELD(options.limit),
     "rows of a table (30 on a terminal, otherwise all)"},
    {"min-percent", 0, "P", view_parse_percent, FIELD(options.min_percent),
     "leave out smaller rows (0.5 in a tree as text, otherwise 0)"},
    {"depth", 0, "N", option_count, FIELD(options.depth), "levels of a tree (callers: 32)"},
    {"sort", 0, "KEY", parse_sort, FIELD(options.by_total), "flat: self or total"},
    {"source-dir", 0, "DIR", option_text, FIELD(options.source_directory),
     "lines: where the source files are"},
    {0},
};

static int run(void *opaque, const struct operands *operands, struct error *error)
{
    struct report_settings *settings = opaque;
    const char *path = operands->items[0];
    AUTO(profile_deinit) struct profile profile = {0};
    settings->source.all_lines |= settings->view == &lines_view;
    if (settings->view == &heap_view && !settings->source.import.metric)
        settings->source.import.metric = "heap-live";
    settings->options.saved_path = path;
    settings->options.from_stream =
        path && (strcmp(path, "-") == 0 || strncmp(path, "/dev/", strlen("/dev/")) == 0);
    int result = source_load(&settings->source, path, &profile, error);
    if (result == 0 && settings->view == &heap_view && !profile.recording.heap_interval_bytes)
        return error_set(error, -ENOENT,
                         "--view heap needs the ages of blocks, which only a snapshot recorded "
                         "with --heap has; try --view tree");
    return result
               ?: view_write(settings->view ?: &summary_view, stdout, &profile, &settings->options);
}

const struct command report_command = {
    .name = "report",
    .usage = "[FILE] [OPTIONS]",
    .summary = "Show where the time went",
    .description = "FILE is a snapshot, pprof or folded stacks; - is standard input. Without one,\n"
                   "the daemon's latest recording is shown or, failing that, the history.\n",
    .examples = "profctl report\n"
                "profctl report --at 03:12\n"
                "profctl report out.msgpack --view tree --focus 'parse*'\n"
                "profctl report out.msgpack --view callers --thread worker --since 30s\n"
                "profctl report cpu.pb.gz --view flat --json\n",
    .options = (const struct option_group[]){{options},
                                             {source_filter_options},
                                             {source_file_options},
                                             SOURCE_HISTORY_GROUPS,
                                             SELECTION_OPTION_GROUPS(0),
                                             {0}},
    .settings_bytes = sizeof(struct report_settings),
    .max_operands = 1,
    .run = run,
};
