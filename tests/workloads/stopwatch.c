/* Reads the clock without a break, to see when it is kept from running. Each step reports on the
 * time since the last one: `elapsed_ns`, the `longest_ns` pause, and `brief_ns`, the sum of those
 * short enough to be interrupts or signals rather than other programs. Then it says "done". */
#include <stdatomic.h>

#include "tests/workloads/workload.h"

#define SHORTEST_PAUSE_NS 500
#define LONGEST_BRIEF_NS 200000

static _Atomic int64_t longest_ns, brief_ns;

FRAME static void *watch(void *unused)
{
    for (int64_t last_ns = now_ns(CLOCK_MONOTONIC);;) {
        int64_t pause_ns = now_ns(CLOCK_MONOTONIC) - last_ns;
        last_ns += pause_ns;
        if (pause_ns > longest_ns)
            longest_ns = pause_ns;
        if (pause_ns >= SHORTEST_PAUSE_NS && pause_ns <= LONGEST_BRIEF_NS)
            brief_ns += pause_ns;
    }
    return unused;
}

int main(void)
{
    start_thread(watch, NULL);
    say("ready");
    for (int64_t start_ns = now_ns(CLOCK_MONOTONIC); await_step();) {
        int64_t elapsed_ns = now_ns(CLOCK_MONOTONIC) - start_ns;
        start_ns += elapsed_ns;
        report("elapsed_ns", elapsed_ns);
        report("longest_ns", atomic_exchange(&longest_ns, 0));
        report("brief_ns", atomic_exchange(&brief_ns, 0));
        say("done");
    }
    return succeed();
}
