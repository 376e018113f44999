/* Stops of a real child, by a real holder. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/procfs.h"
#include "daemon/target/tracer.h"
#include "tests/unit/unit.h"

static void count_visit(void *visits, const struct thread_stop *stop, int failure)
{
    (void)failure;
    *(int *)visits += stop != NULL;
}

static void a_thread_is_held_until_it_is_free(void **state)
{
    (void)state;
    sigset_t all;
    sigfillset(&all);
    assert_int_equal(sigprocmask(SIG_BLOCK, &all, NULL), 0);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    AUTO_CLOSE int dir = procfs_open(child);
    struct tracer *tracer;
    assert_int_equal(tracer_create(&tracer), 0);
    int visits = 0;
    for (int round = 0; round < 200; round++) {
        assert_int_equal(tracer_request(tracer, child, child, count_visit, &visits), 0);
        if (round % 2)
            tracer_cancel(tracer, &visits);
        assert_true(tracer_holds(tracer, child));
        assert_false(tracer_holds(tracer, getpid()));
        while (tracer_holds(tracer, child))
            tracer_wait(tracer, -1, 50 * NS_PER_US);
        struct procfs_status status;
        assert_int_equal(procfs_status(dir, &status), 0);
        assert_int_equal(status.tracer, 0);
    }
    assert_in_range(visits, 1, 100);
    tracer_destroy(tracer);
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_thread_is_held_until_it_is_free)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
