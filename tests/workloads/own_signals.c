/* Usage: own_signals MODE
 * Uses the signals that a profiler wants, from the start, or from the first step for a late mode:
 *
 *   sigprof, late-sigprof   its own profiling timer       sigwait    a thread takes every signal
 *   sigurg, late-sigurg     sends itself SIGURG           signalfd   the worker reads every signal
 *   late-reset              resets every handler
 *
 * Each step reports how many signals of its `own` it got, and how many `foreign` ones. */
#include <sys/signalfd.h>
#include <sys/time.h>

#include "tests/workloads/workload.h"

static long own, foreign;
static int signal_fd = -1, raised_signal, handled_signal;

static void count(int code)
{
    __atomic_add_fetch(code == SI_TIMER ? &foreign : &own, 1, __ATOMIC_RELAXED);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    count(info->si_code);
}

static void handle(int number)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(number, &action, NULL) == 0);
    handled_signal = number;
}

static void *take_signals(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    for (siginfo_t info; sigwaitinfo(&all, &info) > 0;)
        count(info.si_code);
    CHECK(!"sigwaitinfo failed");
    return unused;
}

static void begin_use(const char *use)
{
    if (strcmp(use, "sigprof") == 0) {
        handle(SIGPROF);
        CHECK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL) == 0);
    } else if (strcmp(use, "sigurg") == 0) {
        handle(raised_signal = SIGURG);
    } else if (strcmp(use, "reset") == 0) {
        for (int number = 1; number < SIGRTMIN; number++)
            signal(number, SIG_DFL);
    } else {
        sigset_t all;
        sigfillset(&all);
        mask_all_signals(SIG_BLOCK);
        raised_signal = SIGUSR1;
        if (strcmp(use, "sigwait") == 0)
            start_thread(take_signals, NULL);
        else
            CHECK((signal_fd = signalfd(-1, &all, SFD_NONBLOCK)) >= 0);
    }
}

static void raise_and_receive(void)
{
    long before = __atomic_load_n(&own, __ATOMIC_RELAXED);
    CHECK(kill(getpid(), raised_signal) == 0);
    struct signalfd_siginfo info;
    while (signal_fd >= 0 && read(signal_fd, &info, sizeof info) > 0)
        count(info.ssi_code);
    /* Only a thread in sigwaitinfo may take its time. */
    CHECK(__atomic_load_n(&own, __ATOMIC_RELAXED) > before ||
          (raised_signal == SIGUSR1 && signal_fd < 0));
}

FRAME static void work(void)
{
    while (undisturbed()) {
        spin(3000000);
        if (raised_signal)
            raise_and_receive();
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *late_use = strncmp(argv[1], "late-", 5) == 0 ? argv[1] + 5 : NULL;
    if (!late_use)
        begin_use(argv[1]);
    say("ready");
    for (work(); await_step(); work()) {
        if (late_use)
            begin_use(late_use);
        late_use = NULL;
        report("own", __atomic_exchange_n(&own, 0, __ATOMIC_RELAXED));
        report("foreign", __atomic_exchange_n(&foreign, 0, __ATOMIC_RELAXED));
        say("counted");
    }
    struct sigaction action;
    if (handled_signal)
        CHECK(sigaction(handled_signal, NULL, &action) == 0 && action.sa_sigaction == on_signal);
    return succeed();
}
