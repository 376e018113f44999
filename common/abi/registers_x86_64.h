/* A thread's general registers, in DWARF's numbering (which is also libunwind's). */
#pragma once

#include <stdint.h>

enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 16,
    REGISTER_COUNT = 17,
};

/* Bytes below sp that a function may use without moving it. */
#define RED_ZONE_BYTES 128

struct registers {
    uint64_t value[REGISTER_COUNT];
};
