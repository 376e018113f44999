/* Usage: wide_frames COUNT
 * Works in `bottom`, under that many frames of `wide`. Each has 64 KB, mostly never touched. */
#include "tests/workloads/workload.h"

FRAME static void bottom(void)
{
    say("ready");
    spin_while_undisturbed();
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void wide(long remaining)
{
    char room[64 << 10];
    if (remaining > 1)
        wide(remaining - 1);
    else
        bottom();
    __asm__ volatile("" : : "r"(room) : "memory");
}

int main(int argc, char **argv)
{
    wide(number_argument(argc, argv, 1, 1));
    return succeed();
}
