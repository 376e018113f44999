#pragma once

#include <sys/auxv.h>
#include <sys/prctl.h>

#define CARRY_AND_OVERFLOW 0x30000000
#define ROUND_TOWARD_ZERO 0xc00000

/* The assembly below knows these offsets. */
struct state {
    uint64_t general[30]; /* 0: all but x0, which counts */
    uint64_t flags;       /* 240 */
    uint64_t rounding;    /* 248 */
    uint64_t red_zone[2]; /* 256: as much as Go uses */
    /* 272: with SVE, 32 vectors and then 16 predicates, of up to 2048 bits. Otherwise 32 plain. */
    uint8_t vectors[34 * 256];
};

struct state held, found;
bool has_sve;

void hold_values(long rounds);
__asm__(
    ".arch_extension sve\n"
    ".macro address register, place\n"
    "  adrp \\register, \\place\n"
    "  add \\register, \\register, :lo12:\\place\n"
    ".endm\n"
    ".macro each_vector operation, state\n"
    "  address x1, has_sve\n"
    "  ldrb w2, [x1]\n"
    "  address x1, \\state+272\n"
    "  cbz w2, 2f\n"
    "  .irp n, "
    "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    \\operation z\\n, [x1]\n"
    "    addvl x1, x1, #1\n"
    "  .endr\n"
    "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
    "    \\operation p\\n, [x1, #\\n, mul vl]\n"
    "  .endr\n"
    "  b 3f\n"
    "2:.irp n, "
    "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "    \\operation q\\n, [x1, #16 * \\n]\n"
    "  .endr\n"
    "3:\n"
    ".endm\n"
    ".macro each_general operation, state\n"
    "  address x0, \\state\n"
    "  .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    \\operation x\\n, [x0, #8 * (\\n - 1)]\n"
    "  .endr\n"
    ".endm\n"
    ".macro each_preserved operation\n"
    "  .irp n, 19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    \\operation x\\n, [sp, #8 * (\\n - 9)]\n"
    "  .endr\n"
    "  .irp n, 8,9,10,11,12,13,14,15\n"
    "    \\operation d\\n, [sp, #8 * (\\n - 8)]\n"
    "  .endr\n"
    ".endm\n"
    ".text\n"
    ".type hold_values, @function\n"
    "hold_values:\n"
    "  .cfi_startproc\n"
    "  sub sp, sp, #176\n"
    "  .cfi_def_cfa_offset 176\n"
    "  each_preserved str\n"
    "  .cfi_offset x29, -16\n"
    "  .cfi_offset x30, -8\n"
    "  mrs x1, fpcr\n"
    "  stp x0, x1, [sp, #64]\n"
    "  each_vector ldr, held\n"
    "  address x0, held\n"
    "  ldp x1, x2, [x0, #240]\n"
    "  msr nzcv, x1\n"
    "  msr fpcr, x2\n"
    "  ldp x1, x2, [x0, #256]\n"
    "  stp x1, x2, [sp, #-16]\n"
    "  each_general ldr, held\n"
    "  ldr x0, [sp, #64]\n"
    "1:sub x0, x0, #1\n"
    "  cbnz x0, 1b\n"
    "  each_general str, found\n"
    "  mrs x1, nzcv\n"
    "  mrs x2, fpcr\n"
    "  stp x1, x2, [x0, #240]\n"
    "  ldp x1, x2, [sp, #-16]\n"
    "  stp x1, x2, [x0, #256]\n"
    "  each_vector str, found\n"
    "  ldr x1, [sp, #72]\n"
    "  msr fpcr, x1\n"
    "  each_preserved ldr\n"
    "  add sp, sp, #176\n"
    "  .cfi_def_cfa_offset 0\n"
    "  .cfi_restore x29\n"
    "  .cfi_restore x30\n"
    "  ret\n"
    "  .cfi_endproc\n"
    ".size hold_values, . - hold_values\n");

static void prepare_state(void)
{
    has_sve = getauxval(AT_HWCAP) & HWCAP_SVE;
    size_t bytes = has_sve ? 34 * (prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK) : 32 * 16;
    memset(held.vectors + bytes, 0, sizeof held.vectors - bytes);
    held.flags = CARRY_AND_OVERFLOW;
    held.rounding = ROUND_TOWARD_ZERO;
}
