/* Uses profd.h under seccomp filters that kill, and across forks. The first argument says how. */
#include "include/profd.h"
#include "tests/workloads/seccomp.h"

static void *make_every_call(void *name)
{
    profd_name_thread(name);
    profd_heartbeat();
    profd_label_push("key", "value");
    profd_mark_with_stack(name);
    profd_label_pop();
    profd_idle();
    return NULL;
}

static void forbid(int call)
{
    install_filter(&call, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

/* With a frame that is too large to be on the pages that it has used so far. */
FRAME static void call_and_leave(void)
{
    volatile char frame[1 << 16];
    frame[0] = 0;
    make_every_call("confined");
    _exit(frame[0]);
}

static void *stay_in_parent(void *named)
{
    profd_label_push("role", "left behind");
    pthread_barrier_wait(named);
    pause();
    return NULL;
}

/* The child makes no call, but has the label of the thread that forked. */
static void fork_beside_a_thread(void)
{
    static pthread_barrier_t named;
    CHECK(pthread_barrier_init(&named, NULL, 2) == 0);
    start_thread(stay_in_parent, &named);
    pthread_barrier_wait(&named);
    profd_label_push("role", "server");
    pid_t child = fork();
    if (child == 0) {
        say("ready");
        spin_while_undisturbed();
        _exit(0);
    }
    expect_success(child);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (in_mode(argv, "first")) {
        install_filter((int[]){SYS_exit_group, SYS_clock_gettime}, 2, SECCOMP_RET_ALLOW,
                       SECCOMP_RET_KILL_PROCESS);
        call_and_leave();
    }
    if (in_mode(argv, "exec")) { /* the call's name, then a command */
        forbid(strcmp(argv[2], "madvise") ? SYS_prctl : SYS_madvise);
        CHECK(execv(argv[3], argv + 3) == 0);
    }
    if (in_mode(argv, "fork")) {
        fork_beside_a_thread();
        return succeed();
    }
    if (in_mode(argv, "sleep")) {
        forbid(SYS_restart_syscall);
        say("ready");
        CHECK(poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1000000) == 1);
        return succeed();
    }
    say("ready");
    CHECK(await_step());
    make_every_call("before");
    forbid(strcmp(argv[1], "mremap") ? SYS_mount : SYS_mremap);
    say("done");
    while (await_step()) {
        profd_mark("old thread");
        join_thread(start_thread(make_every_call, "new thread"));
        pid_t child = fork();
        if (child == 0)
            call_and_leave();
        expect_success(child);
        say("done");
    }
    return succeed();
}
