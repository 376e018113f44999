/* Usage: against_execution PROGRAM [ARGUMENT...]
 * Runs a program one instruction at a time, from the loader's first to its last, and keeps the
 * list of calls that have not returned. Prints at how many instructions the walker gave exactly
 * that list (`right`), a part of it marked as such (`cut`), or anything else (`wrong`). */
#include <sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "tests/oracle/tracee.h"

#define MAX_SHOWN 5

static pid_t start(char **command)
{
    /* Taking turns on one core is several times faster than waking another. */
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pid_t pid = fork();
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(command[0], command);
        _exit(127);
    }
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
    REQUIRE(ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_EXITKILL) == 0);
    return pid;
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    struct tracee *tracee = tracee_create(start(argv + 1));
    const struct stack *stack = &tracee->stack;
    static uint64_t truth[STACK_MAX_FRAMES];
    call_list calls = {0};
    long right = 0, cut = 0, wrong = 0;
    int status;
    tracee_read_maps(tracee);
    tracee_read_registers(tracee);
    while (true) {
        tracee_walk(tracee);
        REQUIRE(calls.count < STACK_MAX_FRAMES);
        truth[0] = tracee->registers.value[REGISTER_PC];
        for (size_t i = 1; i <= calls.count; i++)
            truth[i] = calls.items[calls.count - i].return_address - 1;
        bool is_part = stack->count <= calls.count + 1 &&
                       memcmp(stack->addresses, truth, stack->count * sizeof *truth) == 0;
        long *tally = &wrong;
        if (is_part && stack->cut != LOSS_NONE)
            tally = &cut;
        else if (is_part && stack->count == calls.count + 1)
            tally = &right;
        if (++*tally <= MAX_SHOWN && tally != &right) {
            tracee_print(tracee, tally == &cut ? "cut" : "wrong", stack->addresses, stack->count);
            tracee_print(tracee, "truth", truth, calls.count + 1);
        }

        struct registers before = tracee->registers;
        REQUIRE(ptrace(PTRACE_SINGLESTEP, tracee->tid, 0, 0) == 0);
        REQUIRE(waitpid(tracee->tid, &status, 0) == tracee->tid);
        if (!WIFSTOPPED(status))
            break;
        REQUIRE(WSTOPSIG(status) == SIGTRAP);
        tracee_read_registers(tracee);
        tracee_follow(tracee, &before, &calls);
        if (tracee_made_system_call(tracee, &before))
            tracee_read_maps(tracee);
    }
    printf("right=%ld cut=%ld wrong=%ld\n", right, cut, wrong);
    return status != 0;
}
