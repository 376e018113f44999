/* A leaf function that holds live values wherever the ABI lets it, and compares them after
 * a while: general and vector registers, flags, the rounding mode and the red zone. */
#include "tests/workloads/crew.h"
#include ARCH_HEADER(tests/workloads/registers)

FRAME static void hold(void)
{
    static unsigned seed;
    unsigned char *bytes = (unsigned char *)&held;
    for (size_t i = 0; i < sizeof held; i++)
        bytes[i] = rand_r(&seed);
    prepare_state();

    hold_values(1000000);

    CHECK(memcmp(found.vectors, held.vectors, sizeof held.vectors) == 0);
    CHECK(memcmp(found.general, held.general, sizeof held.general) == 0);
    CHECK((found.flags & held.flags) == held.flags);
    CHECK(found.rounding == held.rounding);
    /* Last, since on aarch64 any handler on this stack overwrites it. */
    CHECK(memcmp(found.red_zone, held.red_zone, sizeof held.red_zone) == 0);
}

int main(void)
{
    struct job jobs[] = {JOB(hold)};
    RUN_CREW(jobs);
    return succeed();
}
