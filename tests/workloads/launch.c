/* Usage: launch [--deny-kernel-sampling] COMMAND...
 * Runs a command that any process of the same user may trace, also under Yama. With the option,
 * bpf and perf_event_open fail in it, as they do in most containers. */
#include "tests/workloads/seccomp.h"

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    char **command = argv + 1;
    if (strcmp(*command, "--deny-kernel-sampling") == 0) {
        static const int calls[] = {SYS_bpf, SYS_perf_event_open};
        install_filter(calls, 2, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
        command++;
    }
    /* Fails, harmlessly, on a kernel without Yama. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    execvp(command[0], command);
    perror(command[0]);
    return 127;
}
