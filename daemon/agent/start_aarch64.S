/* The agent's header, and the little of a C library that it needs. */
#include <sys/syscall.h>

#include "common/abi/agent_layout.h"

    .section .header, "ax"
header: /* struct agent_header */
    .quad AGENT_MAGIC
    .quad 0
    .long session_evict - header
    .long agent_call - header

    .text
    .balign 4
    .globl agent_restorer, memcpy, memset
    .hidden agent_restorer, memcpy, memset

/* Debuggers and unwinders know a signal frame by these very bytes. */
agent_restorer:
    mov x8, #SYS_rt_sigreturn
    svc #0

memcpy:
    mov x3, x0
1:  cmp x2, #16
    b.lo 2f
    ldp x4, x5, [x1], #16
    stp x4, x5, [x3], #16
    sub x2, x2, #16
    b 1b
2:  cbz x2, 3f
    sub x2, x2, #1
    ldrb w4, [x1, x2]
    strb w4, [x3, x2]
    b 2b
3:  ret

memset:
    mov x3, x0
    and x1, x1, #0xff
    mov x4, #0x0101010101010101
    mul x1, x1, x4
1:  cmp x2, #16
    b.lo 2f
    stp x1, x1, [x3], #16
    sub x2, x2, #16
    b 1b
2:  cbz x2, 3f
    sub x2, x2, #1
    strb w1, [x3, x2]
    b 2b
3:  ret
