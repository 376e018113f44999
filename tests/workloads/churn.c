/* Usage: churn threads|processes|execs COUNT
 * At each step, runs that many threads or processes, one after the other, that each work in `brief`
 * for a millisecond. Reports `all_ns`, its own CPU time and theirs, then "done". With `execs`, each
 * process runs this program anew. */
#include "tests/workloads/family.h"

FRAME static void *brief(void *unused)
{
    burn(MILLISECOND_NS);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (in_mode(argv, "once"))
        return brief(NULL) != NULL;
    say("ready");
    while (await_step()) {
        int64_t start_ns = family_cpu_ns();
        for (long i = number_argument(argc, argv, 2, 1); i > 0; i--) {
            if (!in_mode(argv, "execs")) {
                run_apart(brief, in_mode(argv, "threads"));
                continue;
            }
            pid_t child = fork();
            if (child == 0)
                CHECK(execl(argv[0], argv[0], "once", NULL) == 0);
            expect_success(child);
        }
        report("all_ns", family_cpu_ns() - start_ns);
        say("done");
    }
    return succeed();
}
