/* Usage: shares [THREADS [ROUNDS]]
 * Spends its time 60/30/10 in `sixty`, `thirty` and `ten`. With ROUNDS, the threads divide that
 * many among them, after one step, and then it says "done". Without, they run until the finish. */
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

int main(int argc, char **argv)
{
    long thread_count = number_argument(argc, argv, 1, 1);
    CHECK(thread_count >= 1 && thread_count <= MAX_THREADS);
    long rounds = number_argument(argc, argv, 2, 0) / thread_count;
    bool bounded = rounds > 0;

    say("ready");
    if (bounded)
        await_step();
    pthread_t threads[MAX_THREADS];
    for (long i = 1; i < thread_count; i++)
        threads[i] = start_thread(run_rounds, &rounds);
    run_rounds(&rounds);
    for (long i = 1; i < thread_count; i++)
        join_thread(threads[i]);
    if (bounded)
        say("done");
    await_finish();
    return succeed();
}
