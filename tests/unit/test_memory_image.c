#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/symbols/module_private.h"
#include "daemon/recording/memory_image.h"
#include "daemon/target/procfs.h"
#include "tests/unit/unit.h"

static uint64_t stored_bytes(const struct module *module)
{
    struct stat status;
    assert_int_equal(fstat(module->file.fd, &status), 0);
    return (uint64_t)status.st_blocks * 512;
}

static void the_code_of_our_libc_is_copied_only_with_its_rows(void **state)
{
    (void)state;
    AUTO_CLOSE int dir = procfs_open(getpid());
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    assert_int_equal(procfs_read(dir, "maps", &text), 0);
    struct maps_entry entry;
    char *cursor = text.items;
    do
        assert_true(maps_next(&cursor, &entry));
    while (entry.access[2] != 'x' || !strstr(entry.path, "/libc.so"));

    struct module *copy, *file;
    assert_int_equal(memory_image_open(dir, &entry, &copy), 0);
    assert_int_equal(module_open(open(entry.path, O_RDONLY), entry.path, &file, NULL), 0);
    assert_string_equal(module_build_id(copy), module_build_id(file));
    assert_string_equal(module_soname(copy), module_soname(file));
    assert_int_equal(copy->dynamic.symbols.entries.bytes, file->dynamic.symbols.entries.bytes);
    uint64_t outline_bytes = stored_bytes(copy);

    module_load_rows(copy);
    module_load_rows(file);
    assert_true(outline_bytes < stored_bytes(copy) / 3);
    ARRAY_EACH (function, &file->unwind.cfi.functions) {
        uint64_t address = cfi_function_start(&file->unwind.cfi, function) + function->bytes / 2;
        assert_true(row_equals(unwind_table_find(module_rows(copy), address),
                               unwind_table_find(module_rows(file), address)));
    }
    assert_true(file->unwind.cfi.functions.count > 1000);
    module_destroy(copy);
    module_destroy(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_code_of_our_libc_is_copied_only_with_its_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
