/* Usage: lifecycle fork|vfork|long-vfork|exec|exec-in-thread|daemonize|drop-privileges|main-exits
 * Works in `before_change`. At the step it makes that change, reports the pid that carries on,
 * says "changed", and works in `after_change`. */
#include <grp.h>

#include "tests/workloads/workload.h"

#define NOBODY 65534
#define CHILD_NS (30 * MILLISECOND_NS)

static char *program;

FRAME static void before_change(void)
{
    spin_while_undisturbed();
}

FRAME static void after_change(void)
{
    spin_while_undisturbed();
}

FRAME static void in_child(long long time_ns)
{
    burn(time_ns);
}

static void *carry_on(void *unused)
{
    (void)unused;
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigisemptyset(&mask));
    report("pid", getpid());
    say("changed");
    after_change();
    exit(succeed());
}

static void *exec_self(void *unused)
{
    (void)unused;
    CHECK(execl(program, program, "carry-on", NULL) == 0);
    return NULL;
}

static void run_forked_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        in_child(CHILD_NS);
        _exit(0);
    }
    expect_success(child);
}

/* The child works on its parent's memory and stack, as posix_spawn's does briefly. */
static void run_vforked_child(long long child_ns)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        in_child(child_ns); // NOLINT(clang-analyzer-unix.Vfork)
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    expect_success(child);
}

static void daemonize(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) {
        /* Stays for as long as a start-up script might. */
        burn(100 * MILLISECOND_NS);
        _exit(0);
    }
    CHECK(setsid() > 0 && chdir("/") == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    program = argv[0];
    if (in_mode(argv, "carry-on"))
        carry_on(NULL);

    say("ready");
    before_change();
    CHECK(await_step());
    if (in_mode(argv, "fork")) {
        for (int i = 0; i < 5; i++)
            run_forked_child();
    } else if (in_mode(argv, "vfork")) {
        for (int i = 0; i < 5; i++)
            run_vforked_child(CHILD_NS);
    } else if (in_mode(argv, "long-vfork")) {
        run_vforked_child(6 * CHILD_NS);
    } else if (in_mode(argv, "exec")) {
        exec_self(NULL);
    } else if (in_mode(argv, "exec-in-thread")) {
        join_thread(start_thread(exec_self, NULL));
    } else if (in_mode(argv, "daemonize")) {
        daemonize();
    } else if (in_mode(argv, "drop-privileges")) {
        CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    } else {
        CHECK(in_mode(argv, "main-exits"));
        start_thread(carry_on, NULL);
        pthread_exit(NULL);
    }
    carry_on(NULL);
}
