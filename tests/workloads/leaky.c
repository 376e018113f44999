/* Leaks a known amount among many more short-lived allocations, at each step.
 *
 *   leaky [LEAK_MB [BLOCK_BYTES [CHURN_MB [THREADS]]]]   nothing is touched, so little is resident
 *   leaky once ...                                       one step at once, without conversation */
#include "workload.h"

enum {
    MEGABYTE = 1 << 20,
    WINDOW = 64,
    MAX_THREADS = 64
};

static long leak_bytes, block_bytes, churn_bytes, thread_count;
static void *volatile sink;

#ifdef OWN_MALLOC
void *__libc_malloc(size_t bytes); /* NOLINT(bugprone-reserved-identifier) */

void *malloc(size_t bytes)
{
    return __libc_malloc(bytes);
}
#endif

static FRAME void leak(void)
{
    CHECK((sink = malloc(block_bytes)));
    NO_TAIL_CALL();
}

/* Sizes from 16 bytes to 64 KB, each of which outlives a few others. */
static FRAME long churn(void **window, uint64_t *random)
{
    *random = *random * 6364136223846793005ULL + 1442695040888963407ULL;
    size_t bytes = (16 + (*random >> 60)) << (*random >> 40) % 12;
    void **slot = &window[(*random >> 32) % WINDOW];
    free(*slot);
    CHECK((*slot = malloc(bytes)));
    return (long)bytes;
}

static FRAME void *work(void *seed)
{
    void *window[WINDOW] = {0};
    uint64_t random = (uintptr_t)seed;
    long churned = 0, leaks = leak_bytes / block_bytes / thread_count;
    for (long i = 1; i <= leaks; i++) {
        while (churned < churn_bytes / thread_count / leaks * i)
            churned += churn(window, &random);
        leak();
    }
    for (int i = 0; i < WINDOW; i++)
        free(window[i]);
    return NULL;
}

static void step(void)
{
    pthread_t threads[MAX_THREADS] = {0};
    for (long i = 1; i < thread_count; i++)
        threads[i] = start_thread(work, (void *)i);
    work(NULL);
    for (long i = 1; i < thread_count; i++)
        join_thread(threads[i]);
}

int main(int argc, char **argv)
{
    int once = in_mode(argv, "once");
    leak_bytes = number_argument(argc, argv, once + 1, 500) * MEGABYTE;
    block_bytes = number_argument(argc, argv, once + 2, MEGABYTE);
    churn_bytes = number_argument(argc, argv, once + 3, 4096) * MEGABYTE;
    thread_count = number_argument(argc, argv, once + 4, 1);
    CHECK(thread_count <= MAX_THREADS);
    if (once) {
        step();
        return 0;
    }
    say("ready");
    while (await_step()) {
        step();
        say("done");
    }
    return succeed();
}
