/* Offsets in struct stub_frame, for the assembler. */
#include "common/abi/agent_layout.h"

#define STUB_BUSY_FLAG 8
#define STUB_INTERRUPTED 16
#define STUB_REST 32
#define STUB_MASK 168
#define STUB_REGISTERS 312
