/* Which signal to sample a process with.
 *
 * SIGPROF is the one made for it, but kills a program that resets its handlers. SIGURG is ignored
 * by default, so it is safe unless the program has a use for it. */
#pragma once

#include "common/protocol/sampling.h"
#include "daemon/recording/process.h"

/* What is known of a program. Sets of signals are as in procfs_status. */
struct signal_facts {
    uint64_t caught;   /* it has a handler */
    uint64_t ignored;  /* which the programs that it runs would inherit, unlike a handler */
    uint64_t awaited;  /* it reads the signal from a signalfd, or waits for it */
    uint64_t unusable; /* its handler may be calling the agent's */
    bool may_take_over;
    bool is_go;
};

struct signal_choice {
    int signal; /* 0 if there is none */
    bool chains;
    bool contested; /* the program uses SIGURG, and might yet reset SIGPROF */
    const char *reason;
};

struct signal_choice choice_make(enum sampling_signal wanted, const struct signal_facts *facts);

/* Sets `may_take_over` and `is_go`. */
void choice_read_code(const struct address_space *space, struct signal_facts *facts);
/* Whether it has code to wait for signals. */
bool choice_may_wait(const struct address_space *space);
/* Which of the two signals, but not both as part of "all", a signalfd of the process is for. */
uint64_t choice_read_signalfds(const struct process *process);
