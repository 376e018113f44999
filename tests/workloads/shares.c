/* Usage: shares [THREADS [ROUNDS]]
 * Spends its time 60/30/10 in `sixty`, `thirty` and `ten`. With ROUNDS, at each step the threads
 * divide that many among them, and then it says "done". Without, they run until the finish. */
#include "tests/workloads/workload.h"

#define MAX_THREADS 64

FRAME static void sixty(uint64_t unit)
{
    spin(6 * unit);
}

FRAME static void thirty(uint64_t unit)
{
    spin(3 * unit);
}

FRAME static void ten(uint64_t unit)
{
    spin(unit);
}

FRAME static void *run_rounds(void *count)
{
    long rounds = *(long *)count;
    unsigned seed = 1;
    for (long i = 0; rounds ? i < rounds : undisturbed(); i++) {
        /* Rounds of one length could keep step with the sampling period. */
        uint64_t unit = 50000 + (uint64_t)rand_r(&seed) % 100000;
        sixty(unit);
        thirty(unit);
        ten(unit);
    }
    return NULL;
}

static void run_threads(long thread_count, long rounds_each)
{
    pthread_t threads[MAX_THREADS];
    for (long i = 1; i < thread_count; i++)
        threads[i] = start_thread(run_rounds, &rounds_each);
    run_rounds(&rounds_each);
    for (long i = 1; i < thread_count; i++)
        join_thread(threads[i]);
}

int main(int argc, char **argv)
{
    long thread_count = number_argument(argc, argv, 1, 1);
    CHECK(thread_count >= 1 && thread_count <= MAX_THREADS);
    long rounds_each = number_argument(argc, argv, 2, 0) / thread_count;

    say("ready");
    if (rounds_each == 0)
        run_threads(thread_count, 0);
    while (await_step()) {
        run_threads(thread_count, rounds_each);
        say("done");
    }
    return succeed();
}
