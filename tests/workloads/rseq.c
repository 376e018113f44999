/* Two threads on one CPU add to a counter, slowly, in a restartable sequence. If either resumes
 * inside the sequence after the other has run, increments are lost. */
#include <sched.h>
#include <sys/rseq.h>

#include "tests/workloads/crew.h"
#include ARCH_HEADER(tests/workloads/rseq)

static long counter, commits, aborts;

/* Returns 1 if it committed, and 0 if it was aborted. */
int add_slowly(long *counter, void *rseq_cs_field);

FRAME static void add(void)
{
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    bool committed = add_slowly(&counter, &area->rseq_cs);
    __atomic_add_fetch(committed ? &commits : &aborts, 1, __ATOMIC_RELAXED);
}

int main(void)
{
    CHECK(__rseq_size > 0);
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    CHECK(sched_setaffinity(0, sizeof one_cpu, &one_cpu) == 0);

    struct job jobs[] = {JOB(add), JOB(add)};
    RUN_CREW(jobs);
    CHECK(aborts > 0);
    CHECK(counter == commits);
    return succeed();
}
