/* Preloaded into a program, wraps a profiler's signal handler once the file "profiling" exists.
 * The wrapper times, by turns, a run of calls to the handler and a run of calls to libunwind's
 * unw_backtrace in its place. After $TIME_HANDLER_RUNS runs of each, it writes "handler_times",
 * with a line for each call, "handler NS 0" or "libunwind NS FRAMES", and ends the program. */
#define UNW_LOCAL_ONLY
#include <fcntl.h>
#include <libunwind.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

#include "common/abi/arch.h"
#include ARCH_HEADER(tests/bench/ticks)

#define RUN_CALLS 50
/* The first runs fill caches, and are not reported. */
#define WARM_UP_CALLS (10 * RUN_CALLS)
#define MAX_FRAMES 1024

struct call {
    uint64_t ticks;
    int frames;
    bool preempted; /* then it timed another program, and is not reported */
};

static void (*profiler_handler)(int, siginfo_t *, void *);
static struct call *calls;
static long call_limit;
static long call_count;
static int64_t start_ns;
static uint64_t start_ticks;

static bool is_libunwinds_turn(long call)
{
    return call / RUN_CALLS % 2;
}

static void write_calls(void)
{
    double ns_per_tick =
        (double)(now_ns(CLOCK_MONOTONIC) - start_ns) / (double)(read_ticks() - start_ticks);
    int file = creat("handler_times", 0644);
    CHECK(file >= 0);
    for (long i = WARM_UP_CALLS; i < call_limit; i++)
        /* The first call of a run finds its code colder than it would be in steady use. */
        if (!calls[i].preempted && i % RUN_CALLS != 0)
            dprintf(file, "%s %.0f %d\n", is_libunwinds_turn(i) ? "libunwind" : "handler",
                    (double)calls[i].ticks * ns_per_tick, calls[i].frames);
    CHECK(close(file) == 0);
}

static long preemptions(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nivcsw : 0;
}

/* The programs that it is used on have one busy thread. */
static void wrapper(int signal, siginfo_t *info, void *context)
{
    static void *addresses[MAX_FRAMES];
    long index = call_count;
    if (index == call_limit) {
        write_calls();
        _exit(0);
    }
    int error = errno, frames = 0;
    long preemptions_before = preemptions();
    uint64_t start = read_ticks();
    if (is_libunwinds_turn(index))
        frames = unw_backtrace(addresses, MAX_FRAMES);
    else
        profiler_handler(signal, info, context);
    uint64_t ticks = read_ticks() - start;
    calls[index] = (struct call){ticks, frames, preemptions() != preemptions_before};
    /* Untimed. A profd that got no samples would take the signal for lost, and choose another. */
    if (is_libunwinds_turn(index))
        profiler_handler(signal, info, context);
    call_count = index + 1;
    errno = error;
}

static bool wrap(int signal)
{
    struct sigaction action;
    CHECK(sigaction(signal, NULL, &action) == 0);
    if (!(action.sa_flags & SA_SIGINFO))
        return false;
    profiler_handler = action.sa_sigaction;
    action.sa_sigaction = wrapper;
    CHECK(sigaction(signal, &action, NULL) == 0);
    return true;
}

/* It ends at once: if profd armed it, profd would find the wrapper and change its signal. */
static void *install_wrapper(void *unused)
{
    mask_all_signals(SIG_BLOCK);
    while (access("profiling", F_OK) != 0)
        usleep(100000);
    start_ns = now_ns(CLOCK_MONOTONIC);
    start_ticks = read_ticks();
    CHECK(wrap(SIGURG) || wrap(SIGPROF));
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    const char *runs = getenv("TIME_HANDLER_RUNS");
    /* Not in the launcher that execs the program. */
    if (!runs || strcmp(program_invocation_short_name, "launch") == 0)
        return;
    call_limit = WARM_UP_CALLS + 2 * RUN_CALLS * strtol(runs, NULL, 10);
    CHECK(calls = calloc(call_limit, sizeof *calls));
    start_thread(install_wrapper, NULL);
}
