/* A sample in a ring: this record, its addresses, and then, if the handler's walk did not reach
 * an end, a stack_copy and its bytes, for the daemon to finish. */
#pragma once

#include "common/abi/registers.h"
#include "common/abi/ring.h"

#define STACK_MAX_FRAMES 16384
#define STACK_COPY_MAX_BYTES (256 << 10)
/* In place of `unix_ns`, the other bits are an exact reading of CLOCK_MONOTONIC. */
#define RECORD_EXACT_TIME (UINT64_C(1) << 63)

struct sample_record {
    struct ring_header header;
    uint64_t unix_ns; /* at the resolution of the kernel's tick; 0 if unknown */
    uint32_t periods;
    uint16_t address_count;
    uint16_t end; /* enum walk_end */
    uint64_t addresses[];
};

struct stack_copy {
    struct registers registers; /* if addresses precede, only pc, sp and fp are right */
    uint64_t address;           /* of the first byte */
    uint32_t bytes;
    uint16_t interrupted; /* as in walk_frame */
    uint16_t capped;      /* the stack goes on past the copy */
};
