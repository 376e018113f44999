/* A profiler's handler with one flaw, named by $CARELESS, to show that the workloads notice it.
 * Preloaded, it handles SIGPROF, on the thread's own stack. The test sends the signals. */
#include <ucontext.h>

#include "tests/workloads/workload.h"

#define RSEQ_SIGNATURE 0x53053053

static const char *flaw;

static bool has_flaw(const char *name)
{
    return strcmp(flaw, name) == 0;
}

/* Commits, as if the sequence of the workload `rseq` had gone on where it was interrupted. */
static void undo_abort(greg_t *registers)
{
    const unsigned char *pc = (const unsigned char *)registers[REG_RIP];
    if (memcmp(pc - 4, &(uint32_t){RSEQ_SIGNATURE}, 4) != 0 || registers[REG_RCX] == 0)
        return;
    sched_yield();
    registers[REG_RIP] = (greg_t)memmem(pc - 32, 32, "\x48\xff\xc0", 3); /* inc %rax */
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    if (has_flaw("red-zone"))
        ((uint64_t *)machine->gregs[REG_RSP])[-8] = 0;
    if (has_flaw("vectors"))
        machine->fpregs->_xmm[13].element[0] ^= 1;
    if (has_flaw("flags"))
        machine->gregs[REG_EFL] &= ~0x400;
    if (has_flaw("rseq"))
        undo_abort(machine->gregs);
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
