/* A thread works on a coroutine whose stack shares one guarded mapping with a buffer and with the
 * thread's own stack. At the first step it unmaps the buffer, and goes on in another library. */
#include <dlfcn.h>
#include <ucontext.h>

#include "tests/workloads/stacks.h"

#define PART_BYTES (32 * PAGE_BYTES)

static char *parts;

static void coroutine_main(void)
{
    say("ready");
    spin_while_undisturbed();
    CHECK(await_step() && munmap(parts + PART_BYTES, PART_BYTES) == 0);
    double (*sine)(double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "sin");
    CHECK(sine);
    for (volatile double value = 1; undisturbed();)
        for (int i = 0; i < 100000; i++)
            value = sine(value) + 1;
}

static void *run(void *unused)
{
    static ucontext_t caller, coroutine;
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = parts, .ss_size = PART_BYTES};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, coroutine_main, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
    return unused;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    parts = map_guarded(3 * PART_BYTES);
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstack(&attributes, parts + 2 * PART_BYTES, PART_BYTES) == 0);
    CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
    join_thread(thread);
    return succeed();
}
