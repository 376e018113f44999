/* Usage: mask_corners MODE
 *
 *   ppoll      blocks all signals, works, and waits with the old mask; fails on EINTR
 *   sigwait    the same, but takes what is pending; each step reports how many were `foreign`
 *   inherit    blocks all signals, and at the first step starts a thread, which inherits that
 *   quiet      handles both signals and has a masked worker; at each step a thread that was idle,
 *              and a forked child, must each get their own */
#include "tests/workloads/workload.h"

static _Thread_local volatile sig_atomic_t handled;

FRAME static void *work_to_the_end(void *unused)
{
    struct pollfd input = {STDIN_FILENO, 0, 0};
    while (poll(&input, 1, 0) == 0)
        spin(1000000);
    return unused;
}

static void toggle(bool takes_signals)
{
    sigset_t all, old;
    sigfillset(&all);
    do {
        long foreign = 0;
        while (undisturbed()) {
            spin(1000000);
            CHECK(sigprocmask(SIG_BLOCK, &all, &old) == 0);
            spin(1000000);
            if (takes_signals)
                foreign += sigtimedwait(&all, NULL, &(struct timespec){0}) > 0;
            else
                foreign += ppoll(NULL, 0, &(struct timespec){0, 10000}, &old) != 0;
            CHECK(sigprocmask(SIG_SETMASK, &old, NULL) == 0);
        }
        report("foreign", foreign);
    } while (await_step() && (say("counted"), true));
}

static void count(int signal)
{
    (void)signal;
    handled++;
}

static void *expect_own_signals(void *unused)
{
    CHECK(raise(SIGURG) == 0 && raise(SIGPROF) == 0);
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    CHECK(handled == 2 && !sigismember(&mask, SIGURG) && !sigismember(&mask, SIGPROF));
    return unused;
}

static void stay_quiet(void)
{
    CHECK(signal(SIGURG, count) != SIG_ERR && signal(SIGPROF, count) != SIG_ERR);
    mask_all_signals(SIG_BLOCK);
    pthread_t worker = start_thread(work_to_the_end, NULL);
    mask_all_signals(SIG_UNBLOCK);
    for (say("ready"); await_step(); say("handled")) {
        join_thread(start_thread(expect_own_signals, NULL));
        pid_t child = fork();
        if (child == 0)
            _exit(expect_own_signals(NULL) != NULL);
        expect_success(child);
    }
    join_thread(worker);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (in_mode(argv, "quiet")) {
        stay_quiet();
    } else if (in_mode(argv, "inherit")) {
        mask_all_signals(SIG_BLOCK);
        say("ready");
        spin_while_undisturbed();
        join_thread(start_thread(work_to_the_end, NULL));
    } else {
        say("ready");
        toggle(in_mode(argv, "sigwait"));
    }
    return succeed();
}
