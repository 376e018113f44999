#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

#include "daemon/target/procfs.h"

#define SYSCALL_BYTES 4
/* Room for the records of a signal frame that hold vector registers of up to 512 bits. */
#define VECTOR_RECORDS_BYTES 2752
#define PLAIN_VECTOR_RECORDS_BYTES 544 /* without SVE, as after any system call */

enum call_state {
    OUTSIDE_CALL,
    BEFORE_CALL, /* pc is at a system call, which the stop may have interrupted */
    CURED_CALL,  /* pc has been set back to one that the stop ended with EINTR */
    AFTER_CALL,  /* one has just returned */
};

typedef struct {
    struct user_regs_struct user;
    uint64_t thread_pointer;
    uint64_t last_argument;  /* x0 as it was at the thread's latest system call */
    uint64_t vector_records; /* of a redirection: where the holder writes the vector registers */
    int32_t obstacle;        /* as hijack_inspect returns it */
    enum call_state state;
} stopped_registers;

/* Those that a called function must preserve. */
#define PRESERVED_REGISTERS(all)                                                                   \
    (all)->user.regs[19], (all)->user.regs[20], (all)->user.regs[21], (all)->user.regs[22],        \
        (all)->user.regs[23], (all)->user.regs[24], (all)->user.regs[25], (all)->user.regs[26],    \
        (all)->user.regs[27], (all)->user.regs[28]

/* What the holder remembers of a thread between its stops. */
struct stop_history {
    struct procfs_syscall call; /* just before it was asked to stop */
    uint64_t mask;              /* likewise, if it was running */
    bool reentered;             /* it has been let into the call that it was about to restart */
    bool reentering;            /* it has yet to get there */
    uint64_t held_back;         /* signals that are blocked until it has */
    bool cured;                 /* it has been set back, to repeat a call that ended with EINTR */
};
