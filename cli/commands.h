/* profctl's commands. Each is defined in the file of its name, and listed in main.c. */
#pragma once

#include "common/base/command.h"

/* Those that control the daemon. */
extern const struct command start_command, stop_command, stacks_command, status_command,
    list_command, mark_command, reset_command, detach_command, shutdown_command;

/* Those that read profiles. */
extern const struct command dump_command, report_command, top_command, convert_command,
    merge_command, diff_command;
