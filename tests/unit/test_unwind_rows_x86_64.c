/* Rows from call frame information, and steps through libunwind. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "common/symbols/complex_step.h"
#include "tests/unit/tiny_elf.h"

#define ADVANCE(bytes) (DW_CFA_advance_loc + (bytes))
#define SAVE_FP_AT_16 DW_CFA_offset + REGISTER_FP, 2
#define RBX 3
#define STACK 0x7000

static void a_prologue_and_an_early_return_give_their_rows(void **state)
{
    (void)state;
    struct module *module = tiny_function(
        BYTES(ADVANCE(1), DW_CFA_def_cfa_offset, 16, SAVE_FP_AT_16, ADVANCE(3),
              DW_CFA_def_cfa_register, REGISTER_FP, DW_CFA_advance_loc2, 0, 2,
              DW_CFA_remember_state, DW_CFA_def_cfa, REGISTER_SP, 8, DW_CFA_restore + REGISTER_FP,
              ADVANCE(1), DW_CFA_restore_state, ADVANCE(1), DW_CFA_offset + RBX, 3),
        false);
    assert_true(tiny_row_is(module, -1, ROW_NONE, 0, 0));
    assert_true(tiny_row_is(module, 0, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, 3, ROW_SP, 16, -16));
    assert_true(tiny_row_is(module, 4, ROW_FP, 16, -16));
    assert_true(tiny_row_is(module, 515, ROW_FP, 16, -16));
    assert_true(tiny_row_is(module, 516, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, 4095, ROW_FP, 16, -16));
    assert_true(tiny_row_is(module, 4096, ROW_NONE, 0, 0));
    assert_int_equal(module_rows(module)->row_count, 6); /* saving rbx changes no row */
    module_destroy(module);
}

static void special_rules_get_their_own_kinds(void **state)
{
    (void)state;
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_undefined, REGISTER_PC)), ROW_ROOT);
    assert_int_equal(
        tiny_kind_of(BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0x78, DW_OP_deref,
                           DW_CFA_expression, REGISTER_FP, 2, DW_OP_breg6, 0)),
        ROW_FP_INDIRECT);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8, DW_OP_breg16,
                                        0, DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge,
                                        DW_OP_lit3, DW_OP_shl, DW_OP_plus)),
                     ROW_PLT);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_def_cfa_register, RBX)), ROW_COMPLEX);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_register, REGISTER_PC, RBX)), ROW_COMPLEX);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_offset + REGISTER_FP, 0x80, 0x40)), ROW_COMPLEX);
}

/* Steps from the function's start, with sp at a stack of 100, 101... and rbx 32 bytes above. */
static int step(struct cursor program, struct registers *registers)
{
    uint64_t words[16];
    for (size_t i = 0; i < LENGTH(words); i++)
        words[i] = 100 + i;
    struct walk_memory stack = {STACK, STACK + sizeof words, (uintptr_t)words - STACK};
    *registers = (struct registers){
        {[RBX] = STACK + 32, [REGISTER_SP] = STACK, [REGISTER_PC] = TINY_TEXT + 0x5000}};
    struct module *module = tiny_function(program, false);
    struct complex_stepper *stepper;
    bool interrupted = true;
    assert_int_equal(complex_stepper_create(&stepper), 0);
    int result = complex_step(stepper, module, 0x5000, &stack, registers, &interrupted);
    assert_int_equal(interrupted, result <= 0);
    complex_stepper_destroy(stepper);
    module_destroy(module);
    return result;
}

static void libunwind_applies_what_rows_cannot_say(void **state)
{
    (void)state;
    struct registers caller;
    assert_int_equal(step(BYTES(DW_CFA_def_cfa, RBX, 16, DW_CFA_offset + RBX, 2, DW_CFA_val_offset,
                                12, 1, DW_CFA_register, 13, RBX),
                          &caller),
                     1);
    assert_int_equal(caller.value[REGISTER_SP], STACK + 48);
    assert_int_equal(caller.value[REGISTER_PC], 105);
    assert_int_equal(caller.value[RBX], 104);
    assert_int_equal(caller.value[12], STACK + 40);
    assert_int_equal(caller.value[13], STACK + 32);

    assert_int_equal(step(BYTES(DW_CFA_def_cfa_expression, 6, DW_OP_breg3, 0, DW_OP_lit3,
                                DW_OP_lit8, DW_OP_mul, DW_OP_plus),
                          &caller),
                     1);
    assert_int_equal(caller.value[REGISTER_PC], 106);
    assert_int_equal(step(BYTES(DW_CFA_undefined, REGISTER_PC), &caller), 0);
}

static void libunwind_is_kept_from_harm(void **state)
{
    (void)state;
    struct registers caller;
    assert_int_equal(step(BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_skip, 0xfd, 0xff), &caller),
                     -ENOTSUP);
    assert_int_equal(
        step(BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_lit1, DW_OP_lit0, DW_OP_div), &caller),
        -ENOTSUP);
    assert_int_equal(step(BYTES(DW_CFA_def_cfa_expression, 1, DW_OP_plus), &caller), -ENOTSUP);
    assert_int_equal(step(BYTES(DW_CFA_def_cfa, 90, 8), &caller), -ENOTSUP);
    assert_int_equal(step(BYTES(DW_CFA_def_cfa, RBX, 0xff, 0x7f), &caller), -EFAULT);
    assert_int_equal(caller.value[REGISTER_SP], STACK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prologue_and_an_early_return_give_their_rows),
        cmocka_unit_test(special_rules_get_their_own_kinds),
        cmocka_unit_test(libunwind_applies_what_rows_cannot_say),
        cmocka_unit_test(libunwind_is_kept_from_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
