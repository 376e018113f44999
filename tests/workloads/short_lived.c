/* Usage: short_lived threads|processes
 * At each step, spends about half its time in `steady`, and half in 600 threads or processes that
 * work in `brief` for one or two milliseconds. Reports `steady_ns` and `all_ns`, then "done". */
#include "tests/workloads/family.h"

#define BATCHES 20
#define BATCH_SIZE 30
#define BRIEF_NS (3 * MILLISECOND_NS / 2)

FRAME static void steady(void)
{
    burn(BATCH_SIZE * BRIEF_NS);
}

FRAME static void *brief(void *unused)
{
    burn(BRIEF_NS);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    say("ready");
    while (await_step()) {
        int64_t start_ns = family_cpu_ns(), steady_ns = 0;
        for (int batch = 0; batch < BATCHES; batch++) {
            steady_ns -= now_ns(CLOCK_THREAD_CPUTIME_ID);
            steady();
            steady_ns += now_ns(CLOCK_THREAD_CPUTIME_ID);
            for (int i = 0; i < BATCH_SIZE; i++)
                run_apart(brief, in_mode(argv, "threads"));
        }
        report("steady_ns", steady_ns);
        report("all_ns", family_cpu_ns() - start_ns);
        say("done");
    }
    return succeed();
}
