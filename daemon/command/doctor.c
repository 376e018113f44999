#include <stdlib.h>

#include "daemon/command/checkup.h"
#include "daemon/command/commands.h"
#include "daemon/command/host.h"

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)settings;
    pid_t pid = 0;
    if (operands->count && option_pid(operands->items[0], &pid, error) < 0)
        return COMMAND_MISUSE;
    host_prepare();
    struct checkup checkup = {screen_of(stdout)};
    checkup_machine(&checkup);
    if (pid)
        checkup_process(&checkup, pid);
    else
        puts("\n`profd doctor PID` also checks a process and its symbols.");
    return checkup.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "[PID]",
    .summary = "Check what works here, and give the remedy for what does not",
    .description =
        "It changes no setting, and does not touch the process. The exit status is 1 if\n"
        "something prevents profiling.\n",
    .examples = "profd doctor\n"
                "profd doctor 1234\n",
    .max_operands = 1,
    .run = run,
};
