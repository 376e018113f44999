/* A thread's general registers, in DWARF's numbering (which is also libunwind's). */
#pragma once

#include <stdint.h>

#include "common/abi/arch.h"
#include ARCH_HEADER(common/abi/registers)

struct registers {
    uint64_t value[REGISTER_COUNT];
};
