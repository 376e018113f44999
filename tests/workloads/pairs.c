/* Times malloc and free. At each step every thread makes PAIRS pairs, of 16 to 512 bytes, and it
 * reports their CPU time.
 *
 *   pairs THREADS PAIRS */
#include "workload.h"

enum {
    MAX_THREADS = 64
};

static long pair_count;

static FRAME void *run(void *unused)
{
    for (long i = 0; i < pair_count; i++) {
        void *volatile block = malloc(16 + 16 * (i % 32));
        free(block);
    }
    return unused;
}

int main(int argc, char **argv)
{
    long thread_count = number_argument(argc, argv, 1, 1);
    pthread_t threads[MAX_THREADS];
    pair_count = number_argument(argc, argv, 2, 1000000);
    CHECK(thread_count <= MAX_THREADS);
    say("ready");
    while (await_step()) {
        int64_t before_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
        for (long i = 1; i < thread_count; i++)
            threads[i] = start_thread(run, NULL);
        run(NULL);
        for (long i = 1; i < thread_count; i++)
            join_thread(threads[i]);
        report("cpu_ns", now_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns);
        say("done");
    }
    return succeed();
}
