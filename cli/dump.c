#include "cli/commands.h"
#include "cli/export.h"

const struct command dump_command = {
    .name = "dump",
    .usage = "[OPTIONS]",
    .summary = "Save the latest recording, running or stopped",
    .description =
        "The format is msgpack, unless --format or the file's extension names another.\n",
    .examples = "profctl dump > out.msgpack\n"
                "profctl dump -o flame.html\n"
                "profctl dump --service web --since 03:00 --until 03:30 -o night.html\n"
                "profctl dump --format folded --by-thread --since 30s\n",
    .options = (const struct option_group[]){{export_options},
                                             {source_filter_options},
                                             SOURCE_HISTORY_GROUPS,
                                             SELECTION_OPTION_GROUPS(0),
                                             {0}},
    .settings_bytes = sizeof(struct export_settings),
    .run = export_one,
};
