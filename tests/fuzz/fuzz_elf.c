/* A whole file, through all that the daemon itself does with one. */
#include "common/symbols/debug_file.h"
#include "tests/fuzz/module_checks.h"

/* Segments that lie far apart make a long index, which under instrumentation takes a second. */
#define MAX_CODE_BYTES (4 << 20)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct module *module;
    if (module_open_memory(data, size, "input", &module, NULL) < 0)
        return 0;
    uint64_t bias;
    module_bias(module, 0x400000, 0x1000, &bias);
    module_imports(module, (const char *const[]){"sigaction", "__cxa_finalize", NULL});
    if (module->file.code_end - module->file.code_start <= MAX_CODE_BYTES) {
        module_load_rows(module);
        check_table(module_rows(module));
        check_names(module);
    }

    struct name_cache notes = {0};
    struct debug_search search = {"input", "", .notes = &notes};
    struct blob link;
    struct elf_file embedded;
    debug_search_follow_link(&search, &module->file, &link);
    if (debug_file_open_embedded(&search, &module->file, &embedded))
        elf_file_close(&embedded);
    blob_free(&link);
    name_cache_deinit(&notes);
    module_destroy(module);
    return 0;
}
