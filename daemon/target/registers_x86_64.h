#pragma once

#include <sys/user.h>

typedef struct user_regs_struct stopped_registers;

/* Those that a called function must preserve. */
#define PRESERVED_REGISTERS(all)                                                                   \
    (all)->rbx, (all)->rbp, (all)->r12, (all)->r13, (all)->r14, (all)->r15

/* What the holder remembers of a thread between its stops: here the registers tell all. */
struct stop_history {
};
