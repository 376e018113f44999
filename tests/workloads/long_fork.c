/* Forks a process with so many mappings that each fork outlasts the sampling period. The kernel
 * starts a fork anew when a signal is pending, so a careless profiler keeps it from ever ending. */
#include "tests/workloads/crew.h"
#include "tests/workloads/stacks.h"

#define MAPPINGS 20000

FRAME static void fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    expect_success(child);
}

int main(void)
{
    for (int i = 0; i < MAPPINGS; i++)
        *map_guarded(PAGE_BYTES) = 1;
    struct job jobs[] = {JOB(fork_and_wait)};
    RUN_CREW(jobs);
    return succeed();
}
