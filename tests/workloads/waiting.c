/* Threads that wait, for wall mode. The first argument says how; each mode is described at its
 * function. Every wait fails the run if it is interrupted or ends early. */
#include <alloca.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

static bool finished;
static int64_t brief_ns;
static long stretch; /* of the times in `guests` and `changes` */
static int never[2]; /* a pipe that stays empty */

static bool goes_on(void)
{
    return !__atomic_load_n(&finished, __ATOMIC_RELAXED);
}

__attribute__((always_inline)) static inline void nap(int64_t ns)
{
    int64_t end_ns = now_ns(CLOCK_MONOTONIC) + ns;
    CHECK(nanosleep(&(struct timespec){ns / SECOND_NS, ns % SECOND_NS}, NULL) == 0);
    CHECK(now_ns(CLOCK_MONOTONIC) >= end_ns);
}

__attribute__((always_inline)) static inline void block(void)
{
    char byte;
    CHECK(read(never[0], &byte, 1) == 0);
}

static void run_until_finish(void *(*run)(void *), long count)
{
    static pthread_t threads[64];
    for (long i = 0; i < count; i++)
        threads[i] = start_thread(run, (void *)i);
    say("ready");
    await_finish();
    __atomic_store_n(&finished, true, __ATOMIC_RELAXED);
    for (long i = 0; i < count; i++)
        join_thread(threads[i]);
}

FRAME static void compute(int64_t cpu_ns)
{
    burn(cpu_ns);
}

FRAME static void await_events(int epoll, int ms)
{
    struct epoll_event event;
    int64_t end_ns = now_ns(CLOCK_MONOTONIC) + ms * MILLISECOND_NS;
    CHECK(epoll_wait(epoll, &event, 1, ms) == 0);
    CHECK(now_ns(CLOCK_MONOTONIC) >= end_ns);
}

/* quarter: computes for 10 ms, and waits for 30 in a call that any signal or stop would end. */
static void *quarter(void *unused)
{
    name_thread("quarter");
    for (int epoll = epoll_create1(0); goes_on();) {
        compute(10 * MILLISECOND_NS);
        await_events(epoll, 30);
    }
    return unused;
}

/* The two have frames of one size, so their stacks differ neither in sp nor in pc. */
#define NAP(name)                                                                                  \
    FRAME static void name(int64_t ns)                                                             \
    {                                                                                              \
        nap(ns);                                                                                   \
    }
NAP(brief_wait)
NAP(long_wait)

/* A clock that runs only while this thread is neither on a CPU nor in a run queue. */
static int64_t blocked_clock_ns(int schedstat)
{
    for (;;) {
        char before[96] = "", after[96] = "";
        CHECK(pread(schedstat, before, sizeof before - 1, 0) > 0);
        int64_t off_ns = now_ns(CLOCK_MONOTONIC) - now_ns(CLOCK_THREAD_CPUTIME_ID);
        CHECK(pread(schedstat, after, sizeof after - 1, 0) > 0);
        if (strcmp(strchr(before, ' '), strchr(after, ' ')) == 0)
            return off_ns - strtoll(strchr(after, ' '), NULL, 10);
    }
}

/* mixed [MICROSECONDS]: takes turns at many brief waits and at one long one, and reports how long
 * it was blocked in each kind. */
static void *mixed(void *unused)
{
    name_thread("mixed");
    int schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    int64_t in_brief_ns = 0, in_long_ns = 0;
    while (goes_on()) {
        int64_t start_ns = blocked_clock_ns(schedstat);
        for (int64_t i = 10 * MILLISECOND_NS / (brief_ns + 50000); i > 0; i--) {
            brief_wait(brief_ns);
            spin(20000);
        }
        int64_t middle_ns = blocked_clock_ns(schedstat);
        long_wait(10 * MILLISECOND_NS);
        in_brief_ns += middle_ns - start_ns;
        in_long_ns += blocked_clock_ns(schedstat) - middle_ns;
    }
    report("brief_ns", in_brief_ns);
    report("long_ns", in_long_ns);
    return unused;
}

/* rivals: three threads that never wait, on one CPU. */
static void *rival(void *unused)
{
    name_thread("rival");
    while (goes_on())
        spin(1000000);
    return unused;
}

static void keep_to_one_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static void *work_briefly(void *unused)
{
    compute(200000);
    return unused;
}

/* churn: brief threads that never wait, but for the one CPU that they share. */
static void *churn(void *unused)
{
    name_thread("churn");
    while (goes_on()) {
        pthread_t threads[8];
        for (size_t i = 0; i < 8; i++)
            threads[i] = start_thread(work_briefly, NULL);
        for (size_t i = 0; i < 8; i++)
            join_thread(threads[i]);
    }
    return unused;
}

FRAME static void fixed_frame(void)
{
    volatile char room[300];
    room[0] = 0;
    block();
    CHECK(!room[0]);
}

FRAME static void leave_old_frames(int depth) // NOLINT(misc-no-recursion)
{
    if (depth)
        leave_old_frames(depth - 1);
    NO_TAIL_CALL();
}

/* Its frame lies over return addresses that lead to the root, but are not its own. */
FRAME static void varying_frame(size_t bytes)
{
    leave_old_frames(20);
    volatile char *room = alloca(bytes);
    room[0] = 0;
    block();
    CHECK(!room[0]);
}

FRAME static void recurse(int depth) // NOLINT(misc-no-recursion)
{
    if (depth)
        recurse(depth - 1);
    else
        fixed_frame();
    NO_TAIL_CALL();
}

static void block_in_handler(int signal)
{
    (void)signal;
    fixed_frame();
    NO_TAIL_CALL();
}

FRAME static void raise_on_other_stack(void)
{
    static char stack[1 << 16];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
    struct sigaction action = {.sa_handler = block_in_handler, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
}

/* shapes: threads that stay blocked, each in a kind of frame, and named for it. */
FRAME static void *take_shape(void *index)
{
    static const char *const names[] = {"direct",         "pointer", "alloca",
                                        "alloca-pointer", "deep",    "handler"};
    void (*volatile fixed)(void) = fixed_frame;
    void (*volatile varying)(size_t) = varying_frame;
    name_thread(names[(long)index]);
    switch ((long)index) {
    case 0:
        fixed_frame();
        break;
    case 1:
        fixed();
        break;
    case 2:
        varying_frame(1000);
        break;
    case 3:
        varying(1000);
        break;
    case 4:
        recurse(3000);
        break;
    default:
        raise_on_other_stack();
    }
    NO_TAIL_CALL();
    return NULL;
}

FRAME static void *visit(void *unused)
{
    name_thread("newcomer");
    report("start_ns", now_ns(CLOCK_REALTIME));
    long_wait(stretch * 100 * MILLISECOND_NS);
    compute(stretch * 50 * MILLISECOND_NS);
    name_thread("visitor");
    long_wait(stretch * 100 * MILLISECOND_NS);
    report("exit_ns", now_ns(CLOCK_REALTIME));
    return unused;
}

FRAME static void *stay_idle(void *unused)
{
    block();
    return unused;
}

/* guests [STRETCH]: at each step a thread lives for 250 ms, one that sleeps is renamed, and a child
 * naps. */
static void guests(void)
{
    pthread_t sleeper = start_thread(stay_idle, NULL);
    say("ready");
    while (await_step()) {
        join_thread(start_thread(visit, NULL));
        CHECK(pthread_setname_np(sleeper, "renamed") == 0);
        char seconds[32];
        snprintf(seconds, sizeof seconds, "%g", 0.3 * (double)stretch);
        pid_t child = fork();
        if (!child)
            _exit(execlp("sleep", "sleep", seconds, NULL));
        expect_success(child);
        say("done");
    }
}

FRAME static void *outlive(void *unused)
{
    say("ready");
    await_finish();
    exit(succeed());
    return unused;
}

/* changes [STRETCH]: calls exec at its first step. At its second, the main thread leaves to
 * another. */
FRAME static void before_exec(char **argv)
{
    say("ready");
    CHECK(await_step() && execl(argv[0], argv[0], "changed", argv[2], NULL) == 0);
}

static void after_exec(void)
{
    long_wait(stretch * 100 * MILLISECOND_NS);
    say("ready");
    CHECK(await_step());
    start_thread(outlive, NULL);
    pthread_exit(NULL);
}

FRAME static void *wake_now_and_then(void *period_ms)
{
    nap(random() % (long)period_ms * MILLISECOND_NS);
    for (;;)
        long_wait((long)period_ms * MILLISECOND_NS);
    return NULL;
}

/* pool IDLE BUSY [WAKE_MS]: idle threads, which may each wake so often, beside busy ones. */
static void pool(long idle, long busy, long wake_ms)
{
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 128 << 10) == 0);
    for (long i = 0; i < idle; i++)
        CHECK(pthread_create(&(pthread_t){0}, &small, wake_ms ? wake_now_and_then : stay_idle,
                             (void *)wake_ms) == 0);
    run_until_finish(quarter, busy);
}

/* memory MB: takes that much at its first step, and shares it with a child at its second. At every
 * step after those, it maps memory for a while and reports the longest that this took. */
static void memory(size_t bytes)
{
    say("ready");
    CHECK(await_step());
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    char *region = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(region != MAP_FAILED);
    for (size_t at = 0; at < bytes; at += 4096) {
        region[at] = 1;
        if (at % (256 << 20) == 0)
            report("taken_bytes", (long long)at); /* a sign of life */
    }
    say("done");
    for (int step = 2; await_step(); step++) {
        if (step == 2 && !fork()) {
            close(never[1]);
            block();
            _exit(0);
        }
        int64_t longest_ns = 0, last_ns = now_ns(CLOCK_MONOTONIC);
        for (int64_t end_ns = last_ns + (step > 2) * 2 * SECOND_NS; last_ns < end_ns;) {
            CHECK(munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
            int64_t took_ns = now_ns(CLOCK_MONOTONIC) - last_ns;
            longest_ns = took_ns > longest_ns ? took_ns : longest_ns;
            last_ns += took_ns;
        }
        report("longest_ns", longest_ns);
        say("done");
    }
}

int main(int argc, char **argv)
{
    CHECK(pipe(never) == 0);
    stretch = number_argument(argc, argv, 2, 1);
    if (in_mode(argv, "quarter")) {
        run_until_finish(quarter, 1);
    } else if (in_mode(argv, "mixed")) {
        brief_ns = number_argument(argc, argv, 2, 100) * 1000;
        run_until_finish(mixed, 1);
    } else if (in_mode(argv, "rivals")) {
        keep_to_one_cpu();
        run_until_finish(rival, 3);
    } else if (in_mode(argv, "churn")) {
        keep_to_one_cpu();
        run_until_finish(churn, 1);
    } else if (in_mode(argv, "shapes")) {
        for (long i = 0; i < 6; i++)
            start_thread(take_shape, (void *)i);
        run_until_finish(NULL, 0);
    } else if (in_mode(argv, "guests")) {
        guests();
    } else if (in_mode(argv, "changes")) {
        before_exec(argv);
    } else if (in_mode(argv, "changed")) {
        after_exec();
    } else if (in_mode(argv, "memory")) {
        memory(number_argument(argc, argv, 2, 64) << 20);
    } else {
        CHECK(in_mode(argv, "pool"));
        pool(number_argument(argc, argv, 2, 0), number_argument(argc, argv, 3, 0),
             number_argument(argc, argv, 4, 0));
    }
    return succeed();
}
