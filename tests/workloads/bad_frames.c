/* Spends equal time in assembly functions that cannot be unwound, each for another reason. */
#include "tests/workloads/stacks.h"

#define ROUNDS 1000000

/* Each runs `rounds` of a loop, with `value` in the register that its name speaks of. */
void no_unwind_data(long rounds, uintptr_t value);
void false_frame_pointer(long rounds, uintptr_t value);
void false_frame_size(long rounds, uintptr_t value);
void frame_of_no_size(long rounds, uintptr_t value);
void stack_ends_at_guard(long rounds, uintptr_t value);

__asm__(".macro spinner name, register, rule:vararg\n"
        "  .text\n"
        "  .type \\name, @function\n"
        "\\name:\n"
        "  .ifnb \\rule\n"
        "    .cfi_startproc\n"
        "    \\rule\n"
        "  .endif\n"
        "  xchg %rsi, %\\register\n"
        "1:dec %rdi\n"
        "  jnz 1b\n"
        "  xchg %rsi, %\\register\n"
        "  ret\n"
        "  .ifnb \\rule\n"
        "    .cfi_endproc\n"
        "  .endif\n"
        "  .size \\name, . - \\name\n"
        ".endm\n"
        "spinner no_unwind_data, rbp\n"
        "spinner false_frame_pointer, rbp, .cfi_def_cfa %rbp, 16\n"
        "spinner false_frame_size, rbp, .cfi_def_cfa_offset 0x4000000\n"
        "spinner frame_of_no_size, rbp, .cfi_def_cfa_offset 0\n"
        "spinner stack_ends_at_guard, rsp, .cfi_def_cfa_offset 64\n");

int main(void)
{
    size_t bytes = 16 * PAGE_BYTES;
    uintptr_t guard = (uintptr_t)map_guarded(bytes) + bytes;
    const uintptr_t junk[] = {1, guard, guard - 8, 0xdeadbeefdeadbeef, UINTPTR_MAX - 7, 1ULL << 46};

    say("ready");
    for (size_t i = 0; undisturbed(); i++) {
        uintptr_t value = junk[i % (sizeof junk / sizeof junk[0])];
        no_unwind_data(ROUNDS, value);
        false_frame_pointer(ROUNDS, value);
        false_frame_size(ROUNDS, value);
        frame_of_no_size(ROUNDS, value);
        stack_ends_at_guard(ROUNDS, guard - 16);
    }
    return succeed();
}
