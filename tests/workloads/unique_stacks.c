/* Usage: unique_stacks [DEPTH]
 * Works at the end of a random path through two functions, so that no stack comes twice. */
#include "tests/workloads/workload.h"

static unsigned seed;

static long left(long depth);
static long right(long depth);

// NOLINTBEGIN(misc-no-recursion)
__attribute__((always_inline)) static inline long wander(long depth)
{
    if (depth == 0) {
        spin(500000);
        return 0;
    }
    long frames = rand_r(&seed) & 0x100 ? left(depth - 1) : right(depth - 1);
    __asm__ volatile("" : "+r"(frames));
    return frames + 1;
}

FRAME static long left(long depth)
{
    return wander(depth);
}

FRAME static long right(long depth)
{
    return wander(depth);
}
// NOLINTEND(misc-no-recursion)

int main(int argc, char **argv)
{
    long depth = number_argument(argc, argv, 1, 60);
    say("ready");
    while (undisturbed())
        CHECK(left(depth) == depth);
    return succeed();
}
