/* Rows for code that has no call frame information. */
#include "tests/unit/unit.h"

#include "common/symbols/complex_step.h"
#include "tests/unit/tiny_elf.h"

#define REL32(distance) (distance), 0, 0, 0
#define CALL(distance) 0xe8, REL32(distance)
#define PUSH_RBP 0x55
#define POP_RBP 0x5d
#define PUSH_RBX 0x53
#define POP_RBX 0x5b
#define RET 0xc3
#define HLT 0xf4
#define SYSCALL 0x0f, 0x05

/* musl's _start, which calls what follows it. */
#define MUSL_START                                                                                 \
    0x48, 0x31, 0xed, 0x48, 0x89, 0xe7, 0x48, 0x8d, 0x35, REL32(0), 0x48, 0x83, 0xe4, 0xf0, CALL(0)
#define FIRST 22

static struct module *program(struct cursor code)
{
    return tiny_module(ET_EXEC, &(struct tiny_section){".text", code}, 1);
}

static void assembly_without_unwind_data_has_no_rows(void **state)
{
    (void)state;
    struct cursor code = BYTES(CALL(0), PUSH_RBX, POP_RBX, RET);
    struct module *module = program(code);
    assert_true(tiny_row_is(module, 4, ROW_ROOT, 0, 0));
    for (int offset = 5; offset < 8; offset++)
        assert_true(tiny_row_is(module, offset, ROW_NONE, 0, 0));
    module_destroy(module);

    module = tiny_module(ET_DYN, &(struct tiny_section){".text", code}, 1);
    assert_true(tiny_row_is(module, 0, ROW_NONE, 0, 0)); /* a library's entry point is no root */
    module_destroy(module);
}

static void musl_is_traced_through_a_frame_of_varying_size(void **state)
{
    (void)state;
    /* mov %rsp, %rbp; sub %rdi, %rsp; nop; leave */
    struct module *module =
        program(BYTES(MUSL_START, PUSH_RBP, 0x48, 0x89, 0xe5, 0x48, 0x29, 0xfc, 0x90, 0xc9, RET));
    assert_true(tiny_row_is(module, FIRST - 1, ROW_ROOT, 0, 0));
    assert_true(tiny_row_is(module, FIRST, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, FIRST + 1, ROW_SP, 16, -16));
    assert_true(tiny_row_is(module, FIRST + 7, ROW_FP, 16, -16));
    assert_true(tiny_row_is(module, FIRST + 9, ROW_SP, 8, 0));
    module_destroy(module);
}

static void paths_that_disagree_give_no_rows(void **state)
{
    (void)state;
    /* A branch round the push. */
    struct module *module = program(BYTES(MUSL_START, 0x74, 1, PUSH_RBX, 0x90, POP_RBX, RET));
    for (int offset = 0; offset < 6; offset++)
        assert_true(tiny_row_is(module, FIRST + offset, ROW_NONE, 0, 0));
    module_destroy(module);
}

static void a_call_that_never_returns_ends_its_path(void **state)
{
    (void)state;
    struct module *module =
        program(BYTES(MUSL_START, PUSH_RBX, CALL(3), PUSH_RBP, POP_RBP, RET, HLT));
    assert_true(tiny_row_is(module, FIRST + 5, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, FIRST + 6, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, FIRST + 7, ROW_SP, 16, -16));
    module_destroy(module);
}

static void the_function_after_a_last_call_is_not_taken_for_its_continuation(void **state)
{
    (void)state;
    /* Two functions that call *%rax, of which the first takes the second's address. */
    struct module *module = program(BYTES(MUSL_START, 0x48, 0x8d, 0x05, REL32(3), PUSH_RBX, 0xff,
                                          0xd0, PUSH_RBX, 0xff, 0xd0, HLT));
    assert_true(tiny_row_is(module, FIRST + 9, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, FIRST + 10, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, FIRST + 12, ROW_SP, 16, 0));
    module_destroy(module);
}

static void the_cases_of_a_switch_share_its_frame(void **state)
{
    (void)state;
    /* jmp *%rax, two cases, and then a function that nothing refers to. */
    struct module *module = program(BYTES(MUSL_START, PUSH_RBX, 0xff, 0xe0, POP_RBX, RET, POP_RBX,
                                          RET, PUSH_RBP, POP_RBP, RET));
    assert_true(tiny_row_is(module, FIRST + 3, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, FIRST + 5, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, FIRST + 7, ROW_SP, 8, 0));
    module_destroy(module);
}

static void a_signal_restorer_is_known_from_the_byte_before(void **state)
{
    (void)state;
    struct module *module = program(BYTES(HLT, 0x90, 0x48, 0xc7, 0xc0, REL32(15), SYSCALL, 0x90));
    assert_true(tiny_row_is(module, 1, ROW_SIGNAL, 0, 0));
    assert_true(tiny_row_is(module, 10, ROW_SIGNAL, 0, 0));
    assert_true(tiny_row_is(module, 11, ROW_NONE, 0, 0));
    module_destroy(module);
}

static void after_clone_the_child_is_a_root_and_the_parent_is_not(void **state)
{
    (void)state;
    /* test %rax, %rax; jl; jz */
    struct module *module = tiny_module(
        ET_DYN,
        &(struct tiny_section){".text", BYTES(SYSCALL, 0x48, 0x85, 0xc0, 0x7c, 9, 0x74, 1, RET)},
        1);
    struct complex_stepper *stepper;
    assert_int_equal(complex_stepper_create(&stepper), 0);
    uint64_t word = 1234;
    struct walk_memory stack = {8, 16, (uintptr_t)&word - 8};
    for (int is_parent = 0; is_parent < 2; is_parent++) {
        struct registers registers = {
            {is_parent, [REGISTER_SP] = 8, [REGISTER_PC] = TINY_TEXT + 2}};
        bool interrupted = true;
        assert_int_equal(complex_step(stepper, module, 0, &stack, &registers, &interrupted),
                         is_parent);
        assert_int_equal(registers.value[REGISTER_PC], is_parent ? word : TINY_TEXT + 2);
    }
    complex_stepper_destroy(stepper);
    module_destroy(module);
}

static void a_plt_counts_its_pushes(void **state)
{
    (void)state;
    /* The resolver's stub: push, jump, padding. Then a function's: jump, push, jump. */
    struct cursor plt = BYTES(0xff, 0x35, REL32(0), 0xff, 0x25, REL32(0), 0x0f, 0x1f, 0x40, 0, 0xff,
                              0x25, REL32(0), 0x68, REL32(0), 0xe9, REL32(0));
    struct module *module = tiny_module(ET_DYN, &(struct tiny_section){".plt", plt}, 1);
    assert_true(tiny_row_is(module, 0, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, 6, ROW_SP, 24, 0));
    assert_true(tiny_row_is(module, 16, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, 22, ROW_SP, 8, 0));
    assert_true(tiny_row_is(module, 27, ROW_SP, 16, 0));
    module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(assembly_without_unwind_data_has_no_rows),
        cmocka_unit_test(musl_is_traced_through_a_frame_of_varying_size),
        cmocka_unit_test(paths_that_disagree_give_no_rows),
        cmocka_unit_test(a_call_that_never_returns_ends_its_path),
        cmocka_unit_test(the_function_after_a_last_call_is_not_taken_for_its_continuation),
        cmocka_unit_test(the_cases_of_a_switch_share_its_frame),
        cmocka_unit_test(a_signal_restorer_is_known_from_the_byte_before),
        cmocka_unit_test(after_clone_the_child_is_a_root_and_the_parent_is_not),
        cmocka_unit_test(a_plt_counts_its_pushes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
