#include "cli/export.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/command.h"
#include "common/profile/metric.h"
#include "common/view/heading.h"

#define FIELD(name) offsetof(struct export_settings, name)

const struct option_spec export_options[] = {
    {"output", 'o', "FILE", option_text, FIELD(path), "write there, not to standard output"},
    {"format", 0, "F", option_text, FIELD(format), FORMAT_NAMES},
    {"by-thread", 0, NULL, option_flag, FIELD(options.by_thread),
     "folded and svg: each thread is a root"},
    {0},
};

int export_run(struct export_settings *settings, const struct operands *operands,
               export_loader *load, struct error *error)
{
    const struct format *format;
    if (format_choose(settings->format, settings->path, &format, error) < 0)
        return COMMAND_MISUSE;
    const char *extension = settings->path ? strrchr(basename(settings->path), '.') : NULL;
    if (extension && !settings->format && !format_has_extension(format, settings->path))
        command_say("no format has the extension %s, so this is %s; see --format", extension,
                    format->name);
    settings->source.filter.keeps_metrics = format->keeps_metrics;
    AUTO(output_file_deinit) struct output_file file = {0};
    AUTO(profile_deinit) struct profile profile = {0};
    int result = format_open(format, &file, settings->path, error)
               ?: load(&settings->source, operands, &profile, error)
               ?: filter_apply(&settings->source.filter, &profile, error)
               ?: format_save(format, &file, &profile, &settings->options, error);
    /* Not every format has a place for it. */
    if (result == 0 && profile.recording.heap_doubtful_bytes && metric_is_heap(&profile))
        command_say("%s", heading_doubt(&profile).text);
    return result;
}

static int load_one(struct source *source, const struct operands *operands, struct profile *profile,
                    struct error *error)
{
    return source_read(source, operands->items[0], profile, error);
}

int export_one(void *settings, const struct operands *operands, struct error *error)
{
    return export_run(settings, operands, load_one, error);
}
