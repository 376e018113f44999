/* An event loop that uses profd.h. At each step, its turn has a label and waits for 200 ms,
 * times its argument. */
#include "include/profd.h"
#include "tests/workloads/workload.h"

FRAME static void long_wait(int64_t ns)
{
    CHECK(nanosleep(&(struct timespec){ns / SECOND_NS, ns % SECOND_NS}, NULL) == 0);
}

int main(int argc, char **argv)
{
    say("ready");
    for (profd_idle(); await_step(); say("done")) {
        profd_heartbeat();
        profd_label_push("job", "slow");
        long_wait(number_argument(argc, argv, 1, 1) * 200 * MILLISECOND_NS);
        profd_label_pop();
        profd_idle();
    }
    return succeed();
}
