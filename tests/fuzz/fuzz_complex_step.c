/* Any rules, registers and stack: libunwind must survive, and agree with the walker's rows. */
#include "common/base/cleanup.h"
#include "common/symbols/complex_step.h"
#include "common/unwind/step.h"
#include "tests/fuzz/module_checks.h"
#include "tests/unit/tiny_elf.h"

#define STACK_ADDRESS 0x7000
#define STACK_WORDS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t flags = cursor_u8(&input);
    struct registers registers;
    for (int i = 0; i < REGISTER_PC; i++)
        registers.value[i] = STACK_ADDRESS + 4 * cursor_u8(&input);
    registers.value[REGISTER_PC] = TINY_TEXT + 1 + cursor_u8(&input);
    AUTO_FREE uint64_t *words = malloc(STACK_WORDS * sizeof *words);
    REQUIRE(words);
    for (int i = 0; i < STACK_WORDS; i++)
        words[i] = STACK_ADDRESS + 8 * ((i * (flags | 1) + 7) % STACK_WORDS);
    struct walk_memory stack = {STACK_ADDRESS, STACK_ADDRESS + STACK_WORDS * sizeof *words,
                                (uintptr_t)words - STACK_ADDRESS};

    struct module *module = tiny_function(input, flags & 1);
    const uint64_t *value = registers.value;
    bool interrupted = flags & 2;
    struct walk_frame frame = walk_frame_from(&registers, interrupted);
    struct unwind_row row = unwind_table_find(module_rows(module), walk_frame_address(&frame));
    struct complex_stepper *stepper;
    REQUIRE(complex_stepper_create(&stepper) == 0);
    if (complex_step(stepper, module, 0, &stack, &registers, &interrupted) > 0 &&
        row.kind != ROW_COMPLEX && step_to_caller(&frame, row, &stack))
        REQUIRE(frame.pc == value[REGISTER_PC] && frame.sp == value[REGISTER_SP] &&
                frame.fp == value[REGISTER_FP] && frame.interrupted == interrupted);
    complex_stepper_destroy(stepper);
    module_destroy(module);
    return 0;
}
