/* Usage: handler_corners MODE
 *
 *   inside     works in a handler until the first step, then in a coroutine with no room to spare
 *   big        at each step, runs an SA_ONSTACK handler that needs 2 MB, without an alternate stack
 *   chain      at the first step, puts a handler over SIGURG's and calls that; each step reports
 *              how many signals were `foreign`
 *   roots      signals a thread as a garbage collector does, and looks for a pointer that is only
 *              in a register
 *   dispatch   has the kernel turn its system calls into SIGSYS while it works */
#include <sys/prctl.h>
#include <ucontext.h>

#include "tests/workloads/workload.h"
#include ARCH_HEADER(tests/workloads/context)

#define CANARY 0xc5
#define ROOT 0x123456789abcUL

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags,
                   struct sigaction *old)
{
    struct sigaction action = {.sa_sigaction = handler,
                               .sa_flags = SA_SIGINFO | SA_RESTART | flags};
    CHECK(sigaction(signal, &action, old) == 0);
}

#define HANDLER(name)                                                                              \
    static void name(__attribute__((unused)) int signal, __attribute__((unused)) siginfo_t *info,  \
                     __attribute__((unused)) void *context)

HANDLER(work_in_handler)
{
    say("ready");
    spin_while_undisturbed();
}

static void cramped(void)
{
    spin(100000000);
}

static void *leave_handler_for_coroutine(void *unused)
{
    static unsigned char memory[16384];
    static ucontext_t caller, coroutine;
    memset(memory, CANARY, sizeof memory);
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = memory + sizeof memory - 512, .ss_size = 512};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, cramped, 0);
    handle(SIGUSR1, work_in_handler, 0, NULL);
    CHECK(raise(SIGUSR1) == 0 && await_step());
    CHECK(swapcontext(&caller, &coroutine) == 0);
    for (size_t i = 0; i < sizeof memory - 512; i++)
        CHECK(memory[i] == CANARY);
    say("intact");
    return unused;
}

HANDLER(use_much_stack)
{
    volatile char room[2 << 20];
    for (size_t i = sizeof room; i > 0; i -= 1024)
        room[i - 1] = 1;
}

static struct sigaction displaced;
static volatile sig_atomic_t foreign;

HANDLER(count_and_chain)
{
    foreign++;
    if (displaced.sa_flags & SA_SIGINFO)
        displaced.sa_sigaction(signal, info, context);
}

static volatile int holding, released;
static const uintptr_t *stack_top;

HANDLER(look_for_root)
{
    /* The frame that the kernel has pushed holds the registers, and lies in the same range. */
    const ucontext_t *interrupted = context;
    const uintptr_t *sp = (const uintptr_t *)context_sp(&interrupted->uc_mcontext);
    bool found = !holding || released || context_first_register(&interrupted->uc_mcontext) == ROOT;
    while (!found && sp < stack_top)
        found = *sp++ == ROOT;
    CHECK(found);
}

static void *hold_root(void *unused)
{
    stack_top = __builtin_frame_address(0);
    HOLD_IN_REGISTER(ROOT, holding, released);
    return unused;
}

static void collect(void)
{
    handle(SIGPWR, look_for_root, 0, NULL);
    pthread_t thread = start_thread(hold_root, NULL);
    for (say("ready"); undisturbed(); usleep(20))
        CHECK(pthread_kill(thread, SIGPWR) == 0);
    released = true;
    join_thread(thread);
}

static void dispatch(void)
{
    static volatile char blocking;
    CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &blocking) == 0);
    for (say("ready"); undisturbed(); blocking = SYSCALL_DISPATCH_FILTER_ALLOW) {
        blocking = SYSCALL_DISPATCH_FILTER_BLOCK;
        spin(10000000);
    }
}

static void work_between_steps(bool chains)
{
    handle(SIGUSR1, use_much_stack, SA_ONSTACK, NULL);
    say("ready");
    for (bool first = true;; first = false) {
        spin_while_undisturbed();
        if (!await_step())
            break;
        if (chains && first)
            handle(SIGURG, count_and_chain, 0, &displaced);
        CHECK(chains || raise(SIGUSR1) == 0);
        report("foreign", foreign);
        foreign = 0;
        say("counted");
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (in_mode(argv, "inside"))
        join_thread(start_thread(leave_handler_for_coroutine, NULL));
    else if (in_mode(argv, "roots"))
        collect();
    else if (in_mode(argv, "dispatch"))
        dispatch();
    else
        work_between_steps(in_mode(argv, "chain"));
    await_finish();
    return succeed();
}
