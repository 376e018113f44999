/* Usage: short_lived threads|processes
 * At each step, spends about half its time in `steady`, and half in 600 threads or processes that
 * work in `brief` for one or two milliseconds. Reports `steady_ns` and `all_ns`, then "done". */
#include <sys/resource.h>

#include "tests/workloads/workload.h"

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

static void run_brief(bool in_thread)
{
    if (in_thread) {
        join_thread(start_thread(brief, NULL));
        return;
    }
    pid_t child = fork();
    if (child == 0) {
        brief(NULL);
        _exit(0);
    }
    expect_success(child);
}

static int64_t family_cpu_ns(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_CHILDREN, &usage) == 0);
    return now_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_NS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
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
                run_brief(in_mode(argv, "threads"));
        }
        report("steady_ns", steady_ns);
        report("all_ns", family_cpu_ns() - start_ns);
        say("done");
    }
    return succeed();
}
