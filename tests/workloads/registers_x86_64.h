#pragma once

#define CARRY_FLAG 0x1
#define DIRECTION_FLAG 0x400
#define ROUND_TOWARD_ZERO 0x7f80

/* The assembly below knows these offsets. */
struct state {
    uint64_t vectors[16][4]; /* 0 */
    uint64_t red_zone[16];   /* 512 */
    uint64_t general[14];    /* 640: all but rcx, which counts, and rsp */
    uint64_t flags;          /* 752 */
    uint64_t rounding;       /* 760 */
};

struct state held, found;
uint32_t saved_mxcsr;

void hold_values(long rounds);
__asm__(".macro each_general operation\n"
        "  .set slot, 640\n"
        "  .irp name, rax, rbx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "    \\operation \\name\n"
        "    .set slot, slot + 8\n"
        "  .endr\n"
        ".endm\n"
        ".macro load_general name\n  mov held + slot(%rip), %\\name\n.endm\n"
        ".macro store_general name\n  mov %\\name, found + slot(%rip)\n.endm\n"
        ".text\n"
        ".type hold_values, @function\n"
        "hold_values:\n"
        "  .cfi_startproc\n"
        "  .irp name, rbx, rbp, r12, r13, r14, r15\n"
        "    push %\\name\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .cfi_rel_offset \\name, 0\n"
        "  .endr\n"
        "  mov %rdi, %rcx\n"
        "  stmxcsr saved_mxcsr(%rip)\n"
        "  ldmxcsr held + 760(%rip)\n"
        "  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "    vmovdqu held + 32 * \\n(%rip), %ymm\\n\n"
        "    mov held + 512 + 8 * \\n(%rip), %rax\n"
        "    mov %rax, -128 + 8 * \\n(%rsp)\n"
        "  .endr\n"
        "  each_general load_general\n"
        "  stc\n"
        "  std\n"
        "1:loop 1b\n"
        "  each_general store_general\n"
        "  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "    vmovdqu %ymm\\n, found + 32 * \\n(%rip)\n"
        "    mov -128 + 8 * \\n(%rsp), %rax\n"
        "    mov %rax, found + 512 + 8 * \\n(%rip)\n"
        "  .endr\n"
        "  pushf\n"
        "  .cfi_adjust_cfa_offset 8\n"
        "  popq found + 752(%rip)\n"
        "  .cfi_adjust_cfa_offset -8\n"
        "  cld\n"
        "  stmxcsr found + 760(%rip)\n"
        "  ldmxcsr saved_mxcsr(%rip)\n"
        "  vzeroupper\n"
        "  .irp name, r15, r14, r13, r12, rbp, rbx\n"
        "    pop %\\name\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    .cfi_restore \\name\n"
        "  .endr\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".size hold_values, . - hold_values\n");

static void prepare_state(void)
{
    CHECK(__builtin_cpu_supports("avx"));
    held.flags = CARRY_FLAG | DIRECTION_FLAG;
    held.rounding = ROUND_TOWARD_ZERO;
}
