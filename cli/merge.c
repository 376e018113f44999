#include "common/profile/merge.h"
#include "cli/commands.h"
#include "cli/export.h"
#include "common/base/cleanup.h"

static int load_all(struct source *source, const struct operands *operands, struct profile *profile,
                    struct error *error)
{
    if (operands->count == 1)
        return source_read(source, operands->items[0], profile, error);
    AUTO(merger_deinit) struct merger merger = {.keeps_times = true};
    int result = 0;
    for (size_t i = 0; !result && i < operands->count; i++) {
        AUTO(profile_deinit) struct profile next = {0};
        result = source_read(source, operands->items[i], &next, error);
        if (!result && (result = merger_add(&merger, &next, error)) < 0)
            error_set(error, result, "cannot add %s: %s", operands->items[i],
                      result == -ENOMEM ? "out of memory" : error->message);
    }
    return result ?: merger_finish(&merger, profile, error);
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    return export_run(settings, operands, load_all, error);
}

const struct command merge_command = {
    .name = "merge",
    .usage = "FILE... [OPTIONS]",
    .summary = "Add up profiles from several runs or hosts",
    .description =
        "Processes and threads stay apart, each with its ledger. Recordings that overlap or\n"
        "follow each other keep their timestamps.\n",
    .examples = "profctl merge web1.msgpack web2.msgpack -o fleet.msgpack\n"
                "profctl merge runs/*.pb.gz -o all.html\n",
    .options =
        (const struct option_group[]){
            {export_options}, {source_filter_options}, {source_file_options}, {0}},
    .settings_bytes = sizeof(struct export_settings),
    .min_operands = 1,
    .max_operands = COMMAND_ANY_OPERANDS,
    .run = run,
};
