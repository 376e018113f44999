/* Usage: crowd THREADS WORK_MS [LOCKED_KB]
 * At each step, threads named worker-0, worker-1, ... each work that long, and then it says "done".
 * They live from start to finish. With LOCKED_KB, it locks all future memory, under that limit. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

static pthread_barrier_t barrier;
static int64_t work_ns;

FRAME static void work(void)
{
    burn(work_ns);
}

static void *run_worker(void *index)
{
    char name[16];
    snprintf(name, sizeof name, "worker-%u", (unsigned)(uintptr_t)index % 1000000);
    name_thread(name);
    for (;;) {
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        work();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long count = number_argument(argc, argv, 1, 1);
    work_ns = number_argument(argc, argv, 2, 1) * MILLISECOND_NS;
    CHECK(pthread_barrier_init(&barrier, NULL, count + 1) == 0);
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
    CHECK(pthread_setattr_default_np(&attributes) == 0);
    for (long i = 0; i < count; i++)
        start_thread(run_worker, (void *)i);
    pthread_barrier_wait(&barrier);

    rlim_t locked_bytes = number_argument(argc, argv, 3, 0) << 10;
    if (locked_bytes) {
        CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){locked_bytes, locked_bytes}) == 0);
        CHECK(mlockall(MCL_FUTURE) == 0);
    }
    say("ready");
    while (await_step()) {
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        say("done");
    }
    return succeed();
}
