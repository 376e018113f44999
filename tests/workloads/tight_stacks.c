/* Usage: tight_stacks coroutine|stack-limit|small-altstack|late-altstack
 * Works in `cramped`, where no signal frame fits, or with an alternate stack that holds little
 * more than one. Canaries lie below. */
#include <alloca.h>
#include <ucontext.h>

#include "tests/workloads/stacks.h"

#define CANARY 0xc5
#define CANARY_BYTES (16 * PAGE_BYTES)
#define ROOM_BYTES 512
#define SMALLEST_ALTSTACK_BYTES 2048 /* that any architecture takes */
#define USUAL_ALTSTACK_BYTES 8192

static char *canaries;
static stack_t own_altstack;

FRAME static void cramped(void)
{
    spin(2000000);
}

/* The stack that begins just above the canaries. */
static stack_t small_stack(size_t bytes)
{
    return (stack_t){.ss_sp = canaries + CANARY_BYTES, .ss_size = bytes};
}

static void in_coroutine(void)
{
    static ucontext_t caller, coroutine;
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = small_stack(ROOM_BYTES);
    coroutine.uc_link = &caller;
    makecontext(&coroutine, cramped, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
}

/* The thread's stack ends at the canaries. */
FRAME static void near_stack_limit(void)
{
    char *filler =
        alloca((char *)__builtin_frame_address(0) - canaries - CANARY_BYTES - ROOM_BYTES);
    __asm__ volatile("" : : "r"(filler) : "memory");
    cramped();
    NO_TAIL_CALL();
}

/* Of that size, or of the next that the kernel takes. */
static void install_altstack(size_t bytes)
{
    for (own_altstack = small_stack(bytes); sigaltstack(&own_altstack, NULL) < 0;
         own_altstack = small_stack(bytes += 1024))
        CHECK(errno == ENOMEM);
}

static void check_canaries(void)
{
    for (size_t i = 0; i < CANARY_BYTES; i++)
        CHECK((unsigned char)canaries[i] == CANARY);
}

static void *run(void *argv)
{
    void (*work)(void) = in_mode(argv, "coroutine")     ? in_coroutine
                         : in_mode(argv, "stack-limit") ? near_stack_limit
                                                        : cramped;
    if (in_mode(argv, "small-altstack"))
        install_altstack(SMALLEST_ALTSTACK_BYTES);
    say("ready");
    for (;;) {
        while (undisturbed())
            work();
        check_canaries();
        if (!await_step())
            break;
        if (in_mode(argv, "late-altstack"))
            install_altstack(USUAL_ALTSTACK_BYTES);
        say("alive");
    }
    stack_t altstack;
    CHECK(sigaltstack(NULL, &altstack) == 0);
    CHECK(!own_altstack.ss_sp || altstack.ss_size >= own_altstack.ss_size);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t stack_bytes = 32 * PAGE_BYTES;
    canaries = map_guarded(CANARY_BYTES + stack_bytes);
    memset(canaries, CANARY, CANARY_BYTES);

    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    if (in_mode(argv, "stack-limit"))
        CHECK(pthread_attr_setstack(&attributes, canaries + CANARY_BYTES, stack_bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, run, argv) == 0);
    join_thread(thread);
    return succeed();
}
