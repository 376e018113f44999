/* Rows from call frame information. */
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/symbols/module_private.h"
#include "common/symbols/row_writer.h"
#include "tests/unit/tiny_elf.h"

static void damaged_instructions_give_no_row(void **state)
{
    (void)state;
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_restore_state)), ROW_NONE);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_def_cfa_offset, 0x80)), ROW_NONE);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_def_cfa_offset, 0xff, 0xff, 0xff, 0xff, 0x7f)),
                     ROW_NONE);
    assert_int_equal(tiny_kind_of(BYTES(DW_CFA_def_cfa_expression, 9, DW_OP_lit0)), ROW_NONE);
    assert_int_equal(tiny_kind_of(BYTES(0x3f, 0)), ROW_NONE);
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
    size_t compared = 0, corrected = 0;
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
        const struct cfi_function *function = cfi_find(&module->unwind.cfi, at);
        if (!function || function != cfi_find(&module->unwind.cfi, end - 1)) {
            corrected++;
            continue;
        }
        assert_true(row_equals(row, unwind_table_find(module_rows(module), end - 1)));
        assert_int_not_equal(row.kind, ROW_NONE);
        assert_int_equal(row.kind == ROW_SIGNAL, is_signal_frame);
        if (row.kind != ROW_SP && row.kind != ROW_FP)
            continue;
        assert_int_equal(dwarf_frame_cfa(frame, &cfa, &cfa_count), 0);
        assert_int_equal(cfa->number, row.kind == ROW_SP ? REGISTER_SP : REGISTER_FP);
        assert_int_equal((int64_t)cfa->number2, row.cfa_offset);
        assert_int_equal(dwarf_frame_register(frame, REGISTER_FP, storage, &fp, &fp_count), 0);
        if (row.fp_offset <= 0) /* and not counted from the other end of a large frame */
            assert_int_equal(fp_count == 2 ? (int64_t)fp[1].number : 0, row.fp_offset);
        compared++;
    }
    assert_true(compared > 10000 && corrected < 5);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_instructions_give_no_row),
        cmocka_unit_test(functions_may_come_in_any_order_and_overlap),
        cmocka_unit_test(a_table_finds_whatever_was_written),
        cmocka_unit_test(the_c_library_reads_as_in_libdw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
