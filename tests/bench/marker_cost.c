/* At each step, reports what the calls of profd.h cost: the median over bursts that are short
 * enough for all their markers to be kept. It talks as workloads do. */
#include "include/profd.h"
#include "tests/workloads/workload.h"

enum {
    BURSTS = 41,
    CALLS = 4000
};

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

#define MEASURE(name, calls, statement)                                                            \
    do {                                                                                           \
        int64_t times_ns[BURSTS];                                                                  \
        for (int burst = 0; burst < BURSTS; burst++) {                                             \
            int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);                                    \
            for (int i = 0; i < (calls); i++) {                                                    \
                statement;                                                                         \
                __asm__ volatile("" ::: "memory");                                                 \
            }                                                                                      \
            times_ns[burst] = now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;                          \
            usleep(profd_attached() ? 25000 : 0);                                                  \
        }                                                                                          \
        qsort(times_ns, BURSTS, sizeof *times_ns, compare);                                        \
        report(name "_ps", times_ns[BURSTS / 2] * 1000 / (calls));                                 \
    } while (0)

int main(void)
{
    say("ready");
    while (await_step()) {
        MEASURE("clock", CALLS, now_ns(CLOCK_MONOTONIC));
        MEASURE("marker", CALLS, profd_mark("cache miss"));
        MEASURE("interval", CALLS, profd_begin("request"); profd_end());
        MEASURE("label", CALLS, profd_label_push("endpoint", "/login"); profd_label_pop());
        MEASURE("heartbeat", CALLS, profd_heartbeat());
        profd_idle();
        MEASURE("backtrace", CALLS / 20, profd_mark_with_stack("slow path"));
        report("markers", (long long)BURSTS * (2 * CALLS + CALLS / 20));
        say("done");
    }
    return succeed();
}
