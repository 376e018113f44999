#pragma once

#include <sys/user.h>

typedef struct user_regs_struct stopped_registers;

/* What the holder remembers of a thread between its stops: here the registers tell all. */
struct stop_history {
};
