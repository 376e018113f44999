/* Where things are in the agent's private mapping. Also read by the assembler and the linker.
 *
 *   code | stubs                        read and execute; only the daemon writes here
 *   lasting state                       a forked child inherits it, as it does the handler
 *   state | a stack for each stub       wiped in a forked child, which has no timers */
#ifndef AGENT_LAYOUT_H
#define AGENT_LAYOUT_H

#include "common/abi/pages.h"
#include ARCH_HEADER(common/abi/stub)

#define AGENT_CODE_BYTES 0x8000
#define AGENT_STUB_COUNT 192
#define AGENT_STUB_BYTES 0x400
#define AGENT_TEXT_BYTES PAGE_ROUND_UP(AGENT_CODE_BYTES + AGENT_STUB_COUNT * AGENT_STUB_BYTES)

#define AGENT_STATE_OFFSET (AGENT_TEXT_BYTES + PAGE_MAX_BYTES)
#define AGENT_STATE_BYTES (0xa3000 + AGENT_HEAP_STATE_BYTES)
#define AGENT_HEAP_STATE_BYTES 0x29000 /* the last part of the state */
#define AGENT_CALL_STACK_BYTES (0x800 + AGENT_STUB_FRAME_BYTES)
#define AGENT_BYTES                                                                                \
    PAGE_ROUND_UP(AGENT_STATE_OFFSET + AGENT_STATE_BYTES +                                         \
                  AGENT_STUB_COUNT * AGENT_CALL_STACK_BYTES)

#define HEAP_TABLE_OFFSET 0x400 /* in the lasting state */

#define AGENT_MAGIC 0x74676164666f7270 /* "profdagt" */

/* Bits of what a call returns to its stub. */
#define CALL_INTERRUPTED 1 /* a signal is about to be handled: do not resume the system call */
#define CALL_NEW_MASK 2

#endif
