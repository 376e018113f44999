/* A profiler's handler with one flaw, named by $CARELESS, to show that the workloads notice it.
 * Preloaded, it handles SIGPROF, on the thread's own stack. The test sends the signals. */
#include <ucontext.h>

#include "tests/workloads/workload.h"
#include ARCH_HEADER(tests/workloads/context)

static const char *flaw;

static bool has_flaw(const char *name)
{
    return strcmp(flaw, name) == 0;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    if (has_flaw("red-zone"))
        ((uint64_t *)context_sp(machine))[-RED_ZONE_WORD] = 0;
    if (has_flaw("vectors"))
        spoil_vector(machine);
    if (has_flaw("flags"))
        spoil_flags(machine);
    if (has_flaw("rseq"))
        undo_abort(machine);
    if (has_flaw("errno"))
        errno = EAGAIN;
    if (has_flaw("descriptor"))
        close(5);
}

__attribute__((constructor)) static void start(void)
{
    flaw = getenv("CARELESS");
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(flaw && sigaction(SIGPROF, &action, NULL) == 0);
}
