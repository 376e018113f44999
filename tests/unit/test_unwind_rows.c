/* Rows from call frame information, and steps through libunwind. */
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/symbols/complex_step.h"
#include "common/symbols/module_private.h"
#include "common/symbols/row_writer.h"
#include "tests/unit/tiny_elf.h"

#define ADVANCE(bytes) (DW_CFA_advance_loc + (bytes))
#define SAVE_FP_AT_16 DW_CFA_offset + REGISTER_FP, 2
#define RBX 3
#define STACK 0x7000

static enum row_kind kind_of(struct cursor program)
{
    struct module *module = tiny_function(program, false);
    enum row_kind kind = unwind_table_find(module_rows(module), TINY_TEXT).kind;
    module_destroy(module);
    return kind;
}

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
    assert_int_equal(kind_of(BYTES(DW_CFA_undefined, REGISTER_PC)), ROW_ROOT);
    assert_int_equal(kind_of(BYTES(DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0x78, DW_OP_deref,
                                   DW_CFA_expression, REGISTER_FP, 2, DW_OP_breg6, 0)),
                     ROW_FP_INDIRECT);
    assert_int_equal(
        kind_of(BYTES(DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15,
                      DW_OP_and, DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus)),
        ROW_PLT);
    assert_int_equal(kind_of(BYTES(DW_CFA_def_cfa_register, RBX)), ROW_COMPLEX);
    assert_int_equal(kind_of(BYTES(DW_CFA_register, REGISTER_PC, RBX)), ROW_COMPLEX);
    assert_int_equal(kind_of(BYTES(DW_CFA_offset + REGISTER_FP, 0x80, 0x40)), ROW_COMPLEX);
}

static void damaged_instructions_give_no_row(void **state)
{
    (void)state;
    assert_int_equal(kind_of(BYTES(DW_CFA_restore_state)), ROW_NONE);
    assert_int_equal(kind_of(BYTES(DW_CFA_def_cfa_offset, 0x80)), ROW_NONE);
    assert_int_equal(kind_of(BYTES(DW_CFA_def_cfa_offset, 0xff, 0xff, 0xff, 0xff, 0x7f)), ROW_NONE);
    assert_int_equal(kind_of(BYTES(DW_CFA_def_cfa_expression, 9, DW_OP_lit0)), ROW_NONE);
    assert_int_equal(kind_of(BYTES(0x3f, 0)), ROW_NONE);
}

static void functions_may_come_in_any_order_and_overlap(void **state)
{
    (void)state;
    static const uint8_t code[3000];
    tiny_bytes frame = {0};
    tiny_add_function(&frame, TINY_TEXT + 2000, 100, BYTES(DW_CFA_def_cfa_offset, 32), false);
    tiny_add_function(&frame, TINY_TEXT + 10, 2040, BYTES(DW_CFA_def_cfa_offset, 16), false);
    tiny_add_function(&frame, TINY_TEXT + 2900, 101, BYTES(DW_CFA_nop), false);
    struct tiny_section sections[] = {{".text", cursor_over(code, sizeof code)},
                                      {".eh_frame", tiny_cursor(&frame)}};
    struct module *module = tiny_module(ET_DYN, sections, LENGTH(sections));
    assert_true(tiny_row_is(module, 9, ROW_NONE, 0, 0));
    assert_true(tiny_row_is(module, 1999, ROW_SP, 16, 0));
    assert_true(tiny_row_is(module, 2000, ROW_SP, 32, 0));
    assert_true(tiny_row_is(module, 2100, ROW_NONE, 0, 0));
    assert_true(tiny_row_is(module, 2900, ROW_NONE, 0, 0)); /* it claims more code than there is */
    module_destroy(module);
    ARRAY_FREE(&frame);
}

static void a_table_finds_whatever_was_written(void **state)
{
    (void)state;
    enum {
        START = 1000,
        END = 9000
    };
    for (uint64_t round = 0, seed = 1; round < 50; round++) {
        int32_t expected[END + 600] = {0};
        struct row_writer writer;
        row_writer_init(&writer, START, END);
        for (uint64_t written = START, at = START - 100; at < END + 100;) {
            uint64_t end = at + random_below(&seed, round % 2 ? 4 : 400);
            int32_t offset = 1 + (int32_t)random_below(&seed, 3);
            row_writer_add(&writer, at, end, (struct unwind_row){0, ROW_SP, 0, offset});
            for (uint64_t address = at > written ? at : written; address < end; written = ++address)
                expected[address] = offset;
            at = end + random_below(&seed, 6) - 2;
        }
        AUTO_FREE struct unwind_table *table = row_writer_finish(&writer);
        for (uint64_t address = 0; address < END; address++)
            assert_int_equal(unwind_table_find(table, address).cfa_offset, expected[address]);
    }
}

static void the_c_library_reads_as_in_libdw(void **state)
{
    (void)state;
    Dl_info library;
    struct module *module;
    assert_true(dladdr(stdin, &library));
    int fd = open(library.dli_fname, O_RDONLY);
    assert_int_equal(module_open(fd, library.dli_fname, &module, NULL), 0);
    module_load_rows(module);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    size_t compared = 0, signal_frames = 0;
    for (Dwarf_Addr at = module->file.code_start, end; at < module->file.code_end; at = end) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        Dwarf_Op *cfa, storage[3], *fp;
        size_t cfa_count, fp_count;
        bool is_signal_frame;
        end = at + 1;
        if (dwarf_cfi_addrframe(cfi, at, &frame) < 0)
            continue;
        dwarf_frame_info(frame, NULL, &end, &is_signal_frame);
        struct unwind_row row = unwind_table_find(module_rows(module), at);
        assert_true(row_equals(row, unwind_table_find(module_rows(module), end - 1)));
        assert_int_not_equal(row.kind, ROW_NONE);
        assert_int_equal(row.kind == ROW_SIGNAL, is_signal_frame);
        signal_frames += is_signal_frame;
        if (row.kind != ROW_SP && row.kind != ROW_FP)
            continue;
        assert_int_equal(dwarf_frame_cfa(frame, &cfa, &cfa_count), 0);
        assert_int_equal(cfa->number, row.kind == ROW_SP ? REGISTER_SP : REGISTER_FP);
        assert_int_equal((int64_t)cfa->number2, row.cfa_offset);
        assert_int_equal(dwarf_frame_register(frame, REGISTER_FP, storage, &fp, &fp_count), 0);
        assert_int_equal(fp_count == 2 ? (int64_t)fp[1].number : 0, row.fp_offset);
        compared++;
    }
    assert_true(compared > 10000 && signal_frames);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    module_destroy(module);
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
        cmocka_unit_test(damaged_instructions_give_no_row),
        cmocka_unit_test(functions_may_come_in_any_order_and_overlap),
        cmocka_unit_test(a_table_finds_whatever_was_written),
        cmocka_unit_test(the_c_library_reads_as_in_libdw),
        cmocka_unit_test(libunwind_applies_what_rows_cannot_say),
        cmocka_unit_test(libunwind_is_kept_from_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
