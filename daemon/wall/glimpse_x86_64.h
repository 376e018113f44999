/* The registers of a perf sample: ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15. */
#pragma once

#include "common/abi/registers.h"

#define GLIMPSE_REGISTERS 0xff01ff

static inline struct registers glimpse_registers(const uint64_t *r)
{
    return (struct registers){{r[0], r[3], r[2], r[1], r[4], r[5], r[6], r[7], r[9], r[10], r[11],
                               r[12], r[13], r[14], r[15], r[16], r[8]}};
}
