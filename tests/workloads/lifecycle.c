/* Usage: lifecycle fork|vfork|exec|exec-in-thread|daemonize|drop-privileges|main-exits
 * Works in `before_change`. At the step it makes that change, reports the pid that carries on,
 * says "changed", and works in `after_change`. */
#include <grp.h>

#include "tests/workloads/workload.h"

#define NOBODY 65534

static char *program;

FRAME static void before_change(void)
{
    spin_while_undisturbed();
}

FRAME static void after_change(void)
{
    spin_while_undisturbed();
}

FRAME static void in_child(void)
{
    burn(30 * MILLISECOND_NS);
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
        in_child();
        _exit(0);
    }
    expect_success(child);
}

/* The child works on its parent's memory and stack, as posix_spawn's does briefly. */
static void run_vforked_child(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        in_child(); // NOLINT(clang-analyzer-unix.Vfork)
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
    if (in_mode(argv, "fork") || in_mode(argv, "vfork")) {
        for (int i = 0; i < 5; i++)
            (in_mode(argv, "fork") ? run_forked_child : run_vforked_child)();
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
