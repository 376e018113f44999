#include "cli/commands.h"
#include "cli/export.h"

const struct command convert_command = {
    .name = "convert",
    .usage = "FILE [OPTIONS]",
    .summary = "Write a saved profile in another format",
    .description = "FILE is a snapshot, pprof or folded stacks; - is standard input.\n",
    .examples = "profctl convert out.msgpack -o flame.html\n"
                "profctl convert out.msgpack --format pprof -o cpu.pb.gz\n"
                "profctl convert cpu.pb.gz --focus 'net/http.*' --format folded\n",
    .options = (const struct option_group[]){{export_options},
                                             {source_filter_options},
                                             {source_file_options},
                                             {selection_pid_options},
                                             {0}},
    .settings_bytes = sizeof(struct export_settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = export_one,
};
