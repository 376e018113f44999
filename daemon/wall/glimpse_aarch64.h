/* The registers of a perf sample: x0 to x30, sp and pc, as DWARF numbers them. */
#pragma once

#include "common/abi/registers.h"

#define GLIMPSE_REGISTERS ((UINT64_C(1) << REGISTER_COUNT) - 1)

static inline struct registers glimpse_registers(const uint64_t *values)
{
    struct registers registers;
    __builtin_memcpy(&registers, values, sizeof registers);
    return registers;
}
