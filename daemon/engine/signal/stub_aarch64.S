/* The stub that a stopped thread is sent to. It does its job and resumes the thread by itself, so
 * the daemon lets go at once and may die at any moment. It never uses the thread's stack.
 *
 * No instruction here jumps far without a register, so the way back is sigreturn, through a frame
 * that the daemon has written. That also loads the signal mask, the vector registers and the state
 * of a branch that BTI has yet to check. The stub is entered with
 *
 *   x19, sp   the struct stub_frame       x22   the mask, if the call succeeds
 *   x20       the function, or 0          x23   AGENT_BYTES
 *   x21       its argument, or where      x24   AGENT_TEXT_BYTES
 *             the mapping goes */
#include <sys/syscall.h>

#include "daemon/engine/signal/stub_aarch64.h"

#define REGISTER(n) (STUB_REGISTERS + 8 * (n))
#define SP REGISTER(31)
#define PC REGISTER(32)
#define STATE REGISTER(33)

.macro call_kernel number
    mov x8, #\number
    svc #0
.endm

/* With x1 and x2 set. */
.macro set_mask
    mov x0, #2 /* SIG_SETMASK */
    mov x3, #8
    call_kernel SYS_rt_sigprocmask
.endm

.macro clear_busy_flag
    ldr x0, [x19, #STUB_BUSY_FLAG]
    cbz x0, 1f
    strb wzr, [x0]
1:
.endm

    .section .rodata
    .globl stub_code, stub_code_end, stub_restart, stub_restart_end
    .balign 8
stub_code:
    svc #0 /* the registers are set to block all signals */
    mov x0, x21
    cbz x20, .Lmap
    blr x20
    b .Ldone

.Lmap: /* there is no agent yet: make its mapping */
    mov x1, x23
    mov x2, #5 /* PROT_READ | PROT_EXEC */
    mov x3, #0x22 /* MAP_ANONYMOUS | MAP_PRIVATE */
    movk x3, #0x10, lsl #16 /* MAP_FIXED_NOREPLACE */
    mov x4, #-1
    mov x5, #0
    call_kernel SYS_mmap
    cmp x0, x21
    b.ne 2f
    add x0, x21, x24
    sub x1, x23, x24
    mov x2, #3 /* PROT_READ | PROT_WRITE */
    call_kernel SYS_mprotect
    cbnz x0, 2f
    mov w0, #1
    strb w0, [x21, x24] /* agent_notice.mapped */
2:  mov x0, #0

.Ldone:
    tst x0, #CALL_NEW_MASK
    b.eq 3f
    str x22, [x19, #STUB_MASK]
3:  tst x0, #CALL_INTERRUPTED
    b.eq .Lresume
    ldp x0, x1, [x19, #STUB_INTERRUPTED]
    str x0, [x19, #REGISTER(0)]
    str x1, [x19, #PC]
.Lreturn:
    clear_busy_flag
    mov sp, x19
    call_kernel SYS_rt_sigreturn

.Lresume:
    ldr x2, [x19, #STUB_REST]
    cbz x2, .Lreturn
    /* There is a call to make, and handlers may run during it: they need the thread's stack, and
     * those of garbage collectors its registers. */
    cmp x2, #SYS_restart_syscall
    b.ne 4f
    clear_busy_flag
4:  add x1, x19, #STUB_MASK
#define AT(offset) [x1, #(offset) - STUB_MASK]
    ldr x0, AT(SP)
    mov sp, x0
    ldr x0, AT(STATE)
    msr nzcv, x0
    ldp x4, x5, AT(REGISTER(4))
    ldp x6, x7, AT(REGISTER(6))
    ldp x9, x10, AT(REGISTER(9))
    ldp x11, x12, AT(REGISTER(11))
    ldp x13, x14, AT(REGISTER(13))
    ldp x15, x16, AT(REGISTER(15))
    ldp x17, x18, AT(REGISTER(17))
    ldp x19, x20, AT(REGISTER(19))
    ldp x21, x22, AT(REGISTER(21))
    ldp x23, x24, AT(REGISTER(23))
    ldp x25, x26, AT(REGISTER(25))
    ldp x27, x28, AT(REGISTER(27))
    ldp x29, x30, AT(REGISTER(29))
    sub x2, x2, #SYS_restart_syscall
    cbnz x2, .Lrest

    /* sigreturn would make the kernel forget the deadline. This call has no use for x0. */
    set_mask
stub_restart:
    mov x8, #SYS_restart_syscall
    ldr x0, AT(PC)
    ldp x2, x3, AT(REGISTER(2))
    ldr x1, AT(REGISTER(1))
    ret x0 /* unlike br, it needs no landing pad */
stub_restart_end:

.Lrest: /* the stop has cut a transfer short: do the rest, and add what that moves */
    sub x17, x1, #STUB_MASK
    mov x2, #0
    set_mask
    ldp x8, x0, [x17, #STUB_REST]
    ldp x1, x2, [x17, #STUB_REST + 16]
    ldr x3, [x17, #STUB_REST + 32]
    mov x4, #0
    mov x5, #0
    svc #0
    ldr x1, [x17, #REGISTER(0)]
    bic x0, x0, x0, asr #63
    add x0, x0, x1
    str x0, [x17, #REGISTER(0)]
    mov x1, x17 /* all signals */
    add x2, x17, #STUB_MASK
    set_mask
    mov x19, x17
    b .Lreturn
    .balign 8
stub_code_end:
