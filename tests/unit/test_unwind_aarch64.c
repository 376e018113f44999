/* Rows and steps where a call leaves its return address in a register. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "common/symbols/complex_step.h"
#include "common/unwind/step.h"
#include "tests/unit/tiny_elf.h"

#define WORDS(...) cursor_over((const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))
#define SAVE(number, words_below_cfa) DW_CFA_offset + (number), (words_below_cfa)
#define STACK 0x7000
#define LINK 0x4444
#define X19 19

#define PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define SET_FP 0x910003fd
#define POP_RECORD 0xa8c17bfd
#define NOP 0xd503201f
#define RET 0xd65f03c0
#define SVC 0xd4000001
#define MUSL_START                                                                                 \
    0xd280001d, 0xd280001e, 0x910003e0, 0x14000001 /* ends with a jump to the next                 \
                                                    */
#define FIRST 16

static uint64_t words[128];

/* The word at STACK + 8 * N is 100 + N. */
static struct walk_memory numbered_stack(void)
{
    for (size_t i = 0; i < LENGTH(words); i++)
        words[i] = 100 + i;
    return (struct walk_memory){STACK, STACK + sizeof words, (uintptr_t)words - STACK};
}

static void assert_row(struct cursor program, enum row_kind kind, int32_t cfa, int16_t saved)
{
    struct module *module = tiny_function(program, false);
    assert_true(tiny_row_is(module, 0, kind, cfa, saved));
    module_destroy(module);
}

static void rules_give_their_rows(void **state)
{
    (void)state;
    assert_row(BYTES(DW_CFA_nop), ROW_SP, 0, 0);
    assert_row(BYTES(0x2d, DW_CFA_def_cfa_offset, 48, SAVE(29, 6), SAVE(30, 5)), ROW_SP, 48, -48);
    assert_row(BYTES(DW_CFA_def_cfa, 29, 16, SAVE(29, 2), SAVE(30, 1)), ROW_FP, 16, -16);
    assert_row(BYTES(DW_CFA_def_cfa_offset, 16, SAVE(30, 2)), ROW_LINK_ONLY, 16, -16);
    assert_row(BYTES(DW_CFA_undefined, 30), ROW_ROOT, 0, 0);
    /* A frame of 1 MB, with its record at sp. */
    assert_row(BYTES(DW_CFA_def_cfa_offset, 0x80, 0x80, 0x40, SAVE(29, 0x80), 0x80, 8,
                     SAVE(30, 0xff), 0xff, 7),
               ROW_SP, 1 << 20, ROW_BASE_BIAS);
    assert_row(BYTES(DW_CFA_def_cfa_offset, 32, SAVE(29, 4), SAVE(30, 1)), ROW_COMPLEX, 0, 0);
    assert_row(BYTES(DW_CFA_register, 30, X19), ROW_COMPLEX, 0, 0);
}

static void only_an_interrupted_frame_has_its_link_register(void **state)
{
    (void)state;
    struct walk_memory stack = numbered_stack();
    struct walk_frame frame = {1, STACK, 2, .interrupted = true, .has_link = true, .link = LINK};
    struct unwind_row leaf = {.kind = ROW_SP};
    assert_true(step_to_caller(&frame, leaf, &stack));
    assert_true(frame.pc == LINK && frame.sp == STACK && frame.fp == 2);
    assert_false(step_to_caller(&frame, leaf, &stack));

    assert_true(step_to_caller(&frame, (struct unwind_row){.kind = ROW_SIGNAL}, &stack));
    assert_true(frame.has_link && frame.link == 100 + SIGNAL_FRAME_LINK / 8);
}

static void after_generated_code_a_frame_is_found_by_its_record(void **state)
{
    (void)state;
    struct walk_memory stack = numbered_stack();
    words[2] = STACK + 80; /* the caller's record is not next to this one */
    struct walk_frame frame = {1, STACK, STACK + 16};
    assert_true(step_to_caller(&frame, (struct unwind_row){.kind = ROW_FRAME_POINTER}, &stack));
    assert_true(step_to_caller(&frame, step_row(false, 48, -48, -40), &stack));
    assert_true(frame.pc == 111 && frame.fp == 110 && frame.sp == STACK + 128);
}

static void a_saved_zero_ends_only_a_stack_of_traced_code(void **state)
{
    (void)state;
    struct walk_memory stack = numbered_stack();
    struct walk_frame frame = {1, STACK};
    struct unwind_row row = step_row(false, 16, -16, -8);
    words[1] = 0;
    assert_false(step_to_caller(&frame, row, &stack));
    row.cfa_offset += ROW_MAY_END;
    assert_true(step_to_caller(&frame, row, &stack) && step_is_past_root(&frame));
}

static int step(struct cursor program, bool interrupted, struct registers *registers)
{
    struct walk_memory stack = numbered_stack();
    *registers = (struct registers){{[X19] = STACK + 32,
                                     [REGISTER_RETURN] = LINK,
                                     [REGISTER_SP] = STACK,
                                     [REGISTER_PC] = TINY_TEXT + 4}};
    struct module *module = tiny_function(program, false);
    struct complex_stepper *stepper;
    assert_int_equal(complex_stepper_create(&stepper), 0);
    int result = complex_step(stepper, module, 0, &stack, registers, &interrupted);
    complex_stepper_destroy(stepper);
    module_destroy(module);
    return result;
}

static void libunwind_applies_what_rows_cannot_say(void **state)
{
    (void)state;
    struct registers caller;
    assert_int_equal(
        step(BYTES(DW_CFA_def_cfa, X19, 16, SAVE(X19, 2), SAVE(30, 1)), false, &caller), 1);
    assert_int_equal(caller.value[REGISTER_SP], STACK + 48);
    assert_int_equal(caller.value[REGISTER_PC], 105);
    assert_int_equal(caller.value[X19], 104);
    assert_int_equal(step(BYTES(DW_CFA_register, 30, X19), true, &caller), 1);
    assert_int_equal(caller.value[REGISTER_PC], STACK + 32);
    assert_int_equal(step(BYTES(DW_CFA_def_cfa, X19, 0), true, &caller), 1);
    assert_int_equal(caller.value[REGISTER_PC], LINK);
    assert_int_equal(step(BYTES(DW_CFA_def_cfa, X19, 0), false, &caller), -EINVAL);
    /* The size of a frame with SVE vectors is counted in a register that no sample has. */
    assert_int_equal(step(BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_bregx, 46, 0), true, &caller),
                     -ENOTSUP);
}

static struct module *program(struct cursor code)
{
    return tiny_module(ET_EXEC, &(struct tiny_section){".text", code}, 1);
}

static void musl_is_traced_through_a_frame_of_varying_size(void **state)
{
    (void)state;
    /* sub sp, sp, x0; nop; mov sp, x29 */
    struct module *module = program(
        WORDS(MUSL_START, PUSH_RECORD, SET_FP, 0xcb2063ff, NOP, 0x910003bf, POP_RECORD, RET));
    assert_true(tiny_row_is(module, FIRST - 4, ROW_ROOT, 0, 0));
    assert_true(tiny_row_is(module, FIRST, ROW_SP, 0, 0));
    assert_true(tiny_row_is(module, FIRST + 4, ROW_SP, 16 + ROW_MAY_END, -16));
    assert_true(tiny_row_is(module, FIRST + 12, ROW_FP, 16 + ROW_MAY_END, -16));
    assert_true(tiny_row_is(module, FIRST + 20, ROW_SP, 16 + ROW_MAY_END, -16));
    assert_true(tiny_row_is(module, FIRST + 24, ROW_SP, 0, 0));
    module_destroy(module);
}

static void a_large_frame_has_its_size_in_a_register(void **state)
{
    (void)state;
    /* mov x12, #8000; sub sp, sp, x12; stp x29, x30, [sp]; ldp x29, x30, [sp]; add sp, sp, x12 */
    struct module *module =
        program(WORDS(MUSL_START, 0xd283e80c, 0xcb2c63ff, 0xa9007bfd, 0xa9407bfd, 0x8b2c63ff, RET));
    assert_true(tiny_row_is(module, FIRST + 8, ROW_SP, 8000, 0));
    assert_true(tiny_row_is(module, FIRST + 12, ROW_SP, 8000 + ROW_MAY_END, -8000));
    assert_true(tiny_row_is(module, FIRST + 20, ROW_SP, 0, 0));
    module_destroy(module);
}

static void code_that_loses_its_return_address_has_no_rows(void **state)
{
    (void)state;
    struct module *module = program(WORDS(MUSL_START, 0xd63f0020 /* blr x1 */, NOP, RET));
    assert_true(tiny_row_is(module, FIRST + 4, ROW_NONE, 0, 0));
    module_destroy(module);
}

static void the_signal_trampoline_and_a_plt_are_known(void **state)
{
    (void)state;
    struct module *module =
        tiny_module(ET_DYN, &(struct tiny_section){".text", WORDS(NOP, 0xd2801168, SVC)}, 1);
    assert_true(tiny_row_is(module, 3, ROW_SIGNAL, 0, 0));
    module_destroy(module);

    /* The resolver's stub, which pushes x16 and x30, and then a function's. */
    struct cursor plt = WORDS(0xa9bf7bf0, 0x90000010, 0xf9400211, 0x91000210, 0xd61f0220, NOP, NOP,
                              NOP, 0x90000010, 0xf9400211, 0x91000210, 0xd61f0220);
    module = tiny_module(ET_DYN, &(struct tiny_section){".plt", plt}, 1);
    assert_true(tiny_row_is(module, 0, ROW_SP, 0, 0));
    assert_true(tiny_row_is(module, 16, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, 44, ROW_SP, 0, 0));
    module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_give_their_rows),
        cmocka_unit_test(only_an_interrupted_frame_has_its_link_register),
        cmocka_unit_test(after_generated_code_a_frame_is_found_by_its_record),
        cmocka_unit_test(a_saved_zero_ends_only_a_stack_of_traced_code),
        cmocka_unit_test(libunwind_applies_what_rows_cannot_say),
        cmocka_unit_test(musl_is_traced_through_a_frame_of_varying_size),
        cmocka_unit_test(a_large_frame_has_its_size_in_a_register),
        cmocka_unit_test(code_that_loses_its_return_address_has_no_rows),
        cmocka_unit_test(the_signal_trampoline_and_a_plt_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
