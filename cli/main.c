#include <signal.h>

#include "cli/commands.h"

static const struct command *const commands[] = {
    &start_command,   &stop_command,   &mark_command,   &status_command,
    &list_command,    &reset_command,  &detach_command, &shutdown_command,
    &dump_command,    &report_command, &top_command,    &stacks_command,
    &convert_command, &merge_command,  &diff_command,   NULL,
};

static const struct program profctl = {
    .name = "profctl",
    .summary = "Controls the profd daemon, and reads the profiles that it records.",
    .examples = "profd attach 1234                 begin sampling process 1234\n"
                "profctl report                    where its CPU time has gone so far\n"
                "profctl stop\n"
                "profctl dump -o out.msgpack       save the recording\n"
                "profctl report out.msgpack --view tree\n",
    .commands = commands,
    .companion = "profd",
    .companion_commands = (const char *const[]){"attach", "run", "serve", "doctor", NULL},
};

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then fails the write, like a full disk */
    return command_main(&profctl, argc, argv);
}
