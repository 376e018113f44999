/* The loop of entry_gate.h. At a program's entry only sp and x0 have a meaning. */
#include <sys/syscall.h>

    .section .rodata
    .globl entry_gate_code, entry_gate_code_end
    .balign 8
entry_gate_code:
    hint #38 /* bti jc */
    mov x9, x0
    ldr x10, .Lword
    ldr x16, .Lentry
    mov x11, #8000
1:  ldr x12, [x10]
    cmp x12, x16
    b.eq 2f
    mov x8, #SYS_ppoll
    mov x0, #0
    mov x1, #0
    adr x2, .Lpause /* the kernel does not mind that it is read-only */
    mov x3, #0
    svc #0
    subs x11, x11, #1
    b.ne 1b
    str x16, [x10]
2:  mov x0, x9
    br x16
    .balign 8
.Lpause:
    .quad 0, 200000
.Lword:
    .quad 0
.Lentry:
    .quad 0
entry_gate_code_end:
