/* The stub that a stopped thread is sent to. A copy, followed by a struct stub_data, is written
 * into the target for each use. It does its job and resumes the thread by itself, so the daemon
 * lets go at once and may die at any moment. It never uses the thread's stack or its vector
 * registers, and changes only registers that a call may change, which it then reloads. */
#include <sys/syscall.h>

#include "common/abi/agent_layout.h"

/* The words of struct stub_data. */
#define WORD(n) (.Ldata + 8 * (n))(%rip)
#define FUNCTION WORD(1)
#define ADDRESS WORD(2)
#define BUSY_FLAG WORD(3)
#define MASK WORD(4)
#define NEW_MASK WORD(5)
#define FLAGS WORD(6)
#define RAX WORD(7)
#define RCX WORD(8)
#define RDX WORD(9)
#define RSI WORD(10)
#define RDI WORD(11)
#define R8 WORD(12)
#define R9 WORD(13)
#define R10 WORD(14)
#define R11 WORD(15)
#define RSP WORD(16)
#define PC WORD(17)
#define INTERRUPTED_RAX WORD(18)
#define INTERRUPTED_PC WORD(19)
#define REST(n) WORD(20 + (n))
#define UNBLOCKING_RSP WORD(26)
#define CALL WORD(27)

.macro leave_to pc
    mov BUSY_FLAG, %rcx
    jrcxz 1f
    movb $0, (%rcx)
1:  mov RCX, %rcx
    mov RSP, %rsp
    jmp *\pc
.endm

    .section .rodata
    .globl stub_code, stub_code_end
    .balign 8
stub_code:
    syscall /* the registers are set to block all signals */
    mov FUNCTION, %rax
    test %rax, %rax
    jz .Lmap
    mov ADDRESS, %rsp
    lea CALL, %rdi
    call *%rax
    jmp .Lunblock

.Lmap: /* there is no agent yet: make its mapping */
    mov $SYS_mmap, %eax
    mov ADDRESS, %rdi
    mov $AGENT_BYTES, %esi
    mov $5, %edx /* PROT_READ | PROT_EXEC */
    mov $0x100022, %r10d /* MAP_FIXED_NOREPLACE | MAP_ANONYMOUS | MAP_PRIVATE */
    or $-1, %r8
    xor %r9d, %r9d
    syscall
    cmp %rax, %rdi
    jne 2f
    mov $SYS_mprotect, %eax
    add $AGENT_TEXT_BYTES, %rdi
    sub $AGENT_TEXT_BYTES, %esi
    mov $3, %edx /* PROT_READ | PROT_WRITE */
    syscall
    test %eax, %eax
    jnz 2f
    movb $1, (%rdi) /* agent_notice.mapped */
2:  xor %eax, %eax

.Lunblock:
    lea MASK, %rsi
    test $CALL_NEW_MASK, %al
    jz 3f
    lea NEW_MASK, %rsi
3:  and $CALL_INTERRUPTED, %eax
    mov %eax, %r8d
    mov $SYS_rt_sigprocmask, %eax
    mov $2, %edi /* SIG_SETMASK */
    xor %edx, %edx
    mov $8, %r10d
    lea FLAGS, %rsp
    popfq /* nothing below changes the flags */
    mov UNBLOCKING_RSP, %rsp
    syscall

    mov INTERRUPTED_RAX, %rax
    mov %r8, %rcx
    jrcxz .Lresume
    jmp .Lreload
.Lresume:
    mov REST(0), %rcx
    jrcxz 4f
    /* The stop has cut a transfer short: do the rest, and add what that moves. */
    mov REST(1), %rax
    mov REST(2), %rdi
    mov REST(3), %rsi
    mov REST(4), %rdx
    mov REST(5), %r10
    mov $0, %r9d
    syscall /* r8 is 0 */
    mov %rax, %rcx
    bswap %rcx
    movzbl %cl, %ecx
    jrcxz 5f
4:  mov $0, %eax
5:  mov RAX, %rcx
    lea (%rax, %rcx), %rax

.Lreload:
    mov %r8, %rcx
    mov RDX, %rdx
    mov RSI, %rsi
    mov RDI, %rdi
    mov R8, %r8
    mov R9, %r9
    mov R10, %r10
    mov R11, %r11
    jrcxz 6f
    leave_to INTERRUPTED_PC
6:  leave_to PC
    .balign 8
.Ldata:
stub_code_end:
