/* Usage: odd_places handler|vdso|noreturn
 * Works where callers are hard to find: in a signal handler, in the vDSO, or under a call that
 * never returns and so is the last instruction of its function. */
#include "tests/workloads/workload.h"

FRAME static void in_handler(int signal)
{
    (void)signal;
    spin_while_undisturbed();
}

FRAME static void raises(void)
{
    CHECK(signal(SIGUSR1, in_handler) != SIG_ERR && raise(SIGUSR1) == 0);
}

FRAME static void reads_clock(void)
{
    while (undisturbed())
        for (int i = 0; i < 100000; i++)
            now_ns(CLOCK_MONOTONIC);
}

FRAME __attribute__((noreturn)) static void never_returns(void)
{
    spin_while_undisturbed();
    exit(succeed());
}

FRAME static void ends_in_call(void)
{
    never_returns();
}

int main(int argc, char **argv)
{
    (void)argc;
    say("ready");
    if (in_mode(argv, "handler"))
        raises();
    else if (in_mode(argv, "vdso"))
        reads_clock();
    else
        ends_in_call();
    return succeed();
}
