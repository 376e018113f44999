/* Idle but for its steps. At the first, a thread named "first" is born, works in `first_job` and
 * exits; at the second, "second" does so in `second_job`. Then it says "done". */
#include "tests/workloads/workload.h"

#define WORK_NS (500 * MILLISECOND_NS)

FRAME static void *first_job(void *unused)
{
    name_thread("first");
    burn(WORK_NS);
    return unused;
}

FRAME static void *second_job(void *unused)
{
    name_thread("second");
    burn(WORK_NS);
    return unused;
}

int main(void)
{
    say("ready");
    for (int step = 0; await_step(); step++) {
        join_thread(start_thread(step == 0 ? first_job : second_job, NULL));
        say("done");
    }
    return succeed();
}
