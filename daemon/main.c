#include "daemon/command/commands.h"
#include "daemon/service/config_page.h"

static const struct command *const commands[] = {
    &attach_command, &run_command, &serve_command, &doctor_command, NULL,
};

static const struct program profd = {
    .name = "profd",
    .summary = "Finds where the CPU time of a running program goes: no restart, no rebuild.",
    .examples = "profd attach 1234 -d 10s     profile process 1234 for ten seconds\n"
                "profd run -- make -j4        profile a command and its children\n"
                "profd attach 1234            sample in the background; then use profctl\n"
                "profd doctor 1234            why can it not be profiled?\n",
    .commands = commands,
    .write_config_page = config_page_write,
    .companion = "profctl",
    .companion_commands =
        (const char *const[]){"start", "stop", "status", "list", "reset", "detach", "shutdown",
                              "dump", "report", "top", "convert", "merge", "diff", NULL},
};

int main(int argc, char **argv)
{
    return command_main(&profd, argc, argv);
}
