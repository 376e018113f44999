/* Usage: recursion DEPTH
 * Works in `bottom`, under that many frames of `descend`. Each step is a fixed amount of work, for
 * which it reports `cpu_ns`, then says "done". */
#include "tests/workloads/workload.h"

static long depth;

FRAME static void bottom(void)
{
    say("ready");
    while (await_step()) {
        int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
        spin(400000000);
        report("cpu_ns", now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
        say("done");
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static long descend(long remaining)
{
    long sum = 0;
    if (remaining > 1)
        sum = descend(remaining - 1);
    else
        bottom();
    __asm__ volatile("" : "+r"(sum));
    return sum + remaining;
}

static void *run(void *unused)
{
    CHECK(descend(depth) == depth * (depth + 1) / 2);
    return unused;
}

int main(int argc, char **argv)
{
    depth = number_argument(argc, argv, 1, 1);
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, depth * 64 + (1 << 20)) == 0);
    CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
    join_thread(thread);
    return succeed();
}
