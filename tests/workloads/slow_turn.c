/* An event loop that uses profd.h. At each step, its turn has a label and waits for 200 ms. */
#include "include/profd.h"
#include "tests/workloads/workload.h"

FRAME static void long_wait(void)
{
    CHECK(nanosleep(&(struct timespec){0, 200 * MILLISECOND_NS}, NULL) == 0);
}

int main(void)
{
    say("ready");
    for (profd_idle(); await_step(); say("done")) {
        profd_heartbeat();
        profd_label_push("job", "slow");
        long_wait();
        profd_label_pop();
        profd_idle();
    }
    return succeed();
}
