/* Uses profd.h. The first argument says how; each mode is described at its function. */
#include <sys/time.h>
#include <ucontext.h>

#include "include/profd.h"
#include "tests/workloads/workload.h"
#ifdef __GLIBC__
#include "tests/workloads/seccomp.h"
#endif

#define WORK(name)                                                                                 \
    FRAME static void name(int64_t cpu_ns)                                                         \
    {                                                                                              \
        burn(cpu_ns);                                                                              \
    }
WORK(parse)
WORK(render)
WORK(compact)

static void nap(int64_t ns)
{
    CHECK(nanosleep(&(struct timespec){ns / SECOND_NS, ns % SECOND_NS}, NULL) == 0);
}

FRAME static void descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile char frame[64];
    frame[0] = 0;
    if (depth)
        descend(depth - 1);
    else
        profd_mark_with_stack("deep");
    CHECK(!frame[0]);
}

static void *descend_in_thread(void *unused)
{
    profd_name_thread("a thread whose name is longer than the kernel's");
    descend(1000);
    return unused;
}

static void descend_a_little(void)
{
    descend(3);
}

static void descend_in_coroutine(void)
{
#ifdef __GLIBC__
    static char stack[1 << 16];
    ucontext_t outer, inner;
    CHECK(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, descend_a_little, 0);
    CHECK(swapcontext(&outer, &inner) == 0);
#else
    descend_a_little();
#endif
}

/* One of each kind. */
static void story(void)
{
    char name[32];
    profd_name_process("storyteller");
    profd_mark("first");
    profd_begin("request");
    for (int i = 0; i < 3; i++) {
        snprintf(name, sizeof name, "part %d", i);
        profd_begin(name);
        memset(name, 'x', sizeof name);
        parse(30 * MILLISECOND_NS);
        profd_end();
        render(30 * MILLISECOND_NS);
    }
    profd_end();
    descend(100);
    join_thread(start_thread(descend_in_thread, NULL));
    descend_in_coroutine();
    profd_begin("never ended");
    errno = EDOM;
    profd_mark("last");
    CHECK(errno == EDOM);
}

FRAME static void serve_login(void)
{
    spin(3000);
}

FRAME static void serve_search(void)
{
    spin(1000);
}

static void *stay_labelled(void *unused)
{
    profd_name_thread("named before");
    profd_label_push("tenant", "early");
    say("ready");
    spin_while_undisturbed();
    return unused;
}

FRAME static void nap_labelled(void)
{
    profd_label_push("phase", "nap");
    nap(10 * MILLISECOND_NS);
    profd_label_pop();
}

static void *doze(void *unused)
{
    for (; undisturbed(); nap(3 * MILLISECOND_NS))
        nap_labelled();
    return unused;
}

/* Labels that change every few microseconds, beside a thread that set its own once. */
static void labels(void)
{
    pthread_t thread = start_thread(stay_labelled, NULL), dozer = start_thread(doze, NULL);
    profd_label_push("endpoint", "none");
    profd_label_push("tenant", "acme");
    while (undisturbed()) {
        for (int i = 0; i < 1000; i++) {
            profd_label_push("endpoint", "/login");
            serve_login();
            profd_label_pop();
            profd_label_push("endpoint", "/search");
            serve_search();
            profd_label_pop();
        }
    }
    join_thread(thread);
    join_thread(dozer);
}

FRAME static void wait_for_disk(int64_t ns)
{
    nap(ns);
    NO_TAIL_CALL();
}

/* An event loop. Its steps: a stall on the CPU, one off it, a long wait for work, and a hang. */
static void loop(bool tells_idle)
{
    profd_name_thread("loop");
    say("ready");
    for (int step = 0;; step++) {
        if (tells_idle)
            profd_idle();
        if (!await_step())
            break;
        profd_heartbeat();
        int64_t start_ns = now_ns(CLOCK_MONOTONIC);
        if (step == 0)
            compact(130 * MILLISECOND_NS);
        else if (step == 1)
            wait_for_disk(200 * MILLISECOND_NS);
        report("turn_ns", now_ns(CLOCK_MONOTONIC) - start_ns);
        say("done");
        if (step == 3)
            spin_while_undisturbed();
    }
    profd_idle();
}

static void on_alarm(int signal)
{
    (void)signal;
    profd_begin("handler");
    profd_label_push("in", "handler");
    profd_label_pop();
    profd_end();
}

/* Every misuse and excess at once. */
static void abuse(void)
{
    static char name[1 << 20];
    for (size_t i = 0; i + 3 < sizeof name; i += 3)
        memcpy(name + i, "\xe2\x82\xac", 3); // NOLINT(bugprone-not-null-terminated-result)
    profd_mark(name);
    profd_mark(NULL);
    profd_mark("\xff\x1b[2J\n");
    profd_end();
    profd_label_pop();
    for (int i = 0; i < 100; i++) {
        profd_begin("leaked");
        profd_label_push(name, name);
    }
    profd_begin("after the leaks");
    profd_end();
    for (int i = 0; i < 40000; i++) {
        snprintf(name, sizeof name, "unique %d", i);
        profd_mark(name);
    }
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART},
                    NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    for (int i = 0; i < 3000000; i++) {
        profd_mark("first");
        profd_label_push("flood", "yes");
        profd_label_pop();
    }
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

/* Children that end at once, in each way. */
static void family(char **argv)
{
    profd_mark("parent");
    for (int way = 0; way < 3; way++) {
        pid_t child = fork();
        if (child == 0) {
            profd_mark_with_stack("child");
            if (way == 1)
                raise(SIGKILL);
            if (way == 2)
                execl(argv[0], argv[0], "brief", NULL);
            _exit(0);
        }
        CHECK(waitpid(child, NULL, 0) == child);
    }
    profd_mark("parent");
}

static void *tell_own_id(void *unused)
{
    char id[16];
    snprintf(id, sizeof id, "%d", gettid());
    profd_name_thread(id);
    profd_label_push("tid", id);
    for (int i = 0; i < 10; i++) {
        profd_begin(id);
        spin(100000);
        profd_end();
    }
    return unused;
}

/* Brief threads, which end with a label still set. */
static void throng(void)
{
    pthread_t threads[8];
    say("ready");
    while (undisturbed()) {
        for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
            threads[i] = start_thread(tell_own_id, NULL);
        for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
            join_thread(threads[i]);
    }
}

static void count(void)
{
    static int counter;
    char name[32];
    snprintf(name, sizeof name, "step %d", counter++);
    profd_mark(name);
    report("attached", profd_attached());
}

int main(int argc, char **argv)
{
    if (in_mode(argv, "brief")) {
        profd_mark_with_stack("brief");
        return 0;
    }
#ifdef __GLIBC__
    const char *forbidden = getenv("FORBIDDEN");
    if (forbidden)
        install_filter(&(int){strcmp(forbidden, "mount") ? SYS_readlinkat : SYS_mount}, 1,
                       SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
#endif
    if (in_mode(argv, "labels")) {
        labels();
    } else if (in_mode(argv, "throng")) {
        throng();
    } else if (in_mode(argv, "loop")) {
        loop(number_argument(argc, argv, 2, 1));
    } else {
        say("ready");
        /* With a second argument, it takes one step by itself. */
        while (argc > 2 ? argc-- : await_step()) {
            if (in_mode(argv, "story"))
                story();
            else if (in_mode(argv, "abuse"))
                abuse();
            else if (in_mode(argv, "family"))
                family(argv);
            else
                count();
            say("done");
        }
    }
    return succeed();
}
