/* The loop of entry_gate.h. At a program's entry only rsp and rdx have a meaning. */
#include <sys/syscall.h>

    .section .rodata
    .globl entry_gate_code, entry_gate_code_end
    .balign 8
entry_gate_code:
    mov %rdx, %r9
    mov .Lword(%rip), %r8
    mov $8000, %ebx
1:  mov .Lentry(%rip), %rax
    cmp %rax, (%r8)
    je 2f
    mov $SYS_ppoll, %eax
    xor %edi, %edi
    xor %esi, %esi
    lea .Lpause(%rip), %rdx /* the kernel does not mind that it is read-only */
    xor %r10d, %r10d
    syscall
    dec %ebx
    jnz 1b
    mov .Lentry(%rip), %rax
    mov %rax, (%r8)
2:  mov %r9, %rdx
    jmp *%rax
    .balign 8
.Lpause:
    .quad 0, 200000
.Lword:
    .quad 0
.Lentry:
    .quad 0
entry_gate_code_end:
