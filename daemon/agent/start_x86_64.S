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
    .globl agent_restorer, memcpy, memset

/* Debuggers and unwinders know a signal frame by these very bytes. */
agent_restorer:
    movq $SYS_rt_sigreturn, %rax
    syscall

memcpy:
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret

memset:
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret
