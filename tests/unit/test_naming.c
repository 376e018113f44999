/* From addresses to functions: symbols, demangling, and the files of JIT compilers. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/mman.h>

#include "common/base/cleanup.h"
#include "common/symbols/demangle.h"
#include "common/symbols/jit_search.h"
#include "common/symbols/naming.h"
#include "tests/unit/tiny_elf.h"

struct symbol {
    const char *name;
    uint64_t offset, bytes;
    int binding;
};

static const struct symbol SYMBOLS[] = {
    {"__GI___write", 0x00, 0x10, STB_LOCAL},
    {"__write", 0x00, 0x10, STB_GLOBAL},
    {"write@@V1", 0x00, 0x10, STB_WEAK},
    {"outer", 0x100, 0x100, STB_GLOBAL},
    {"inner", 0x120, 0x10, STB_LOCAL},
    {"sizeless", 0x200, 0, STB_GLOBAL},
    {"_ZN2ns4workEi.cold", 0x300, 0x10, STB_LOCAL},
};

/* With unwind entries at 0x10, 0x200 and 0x240, of 0x40 bytes each. */
static struct blob library(void)
{
    static const uint8_t code[0x400];
    tiny_bytes symbols = {0}, strings = {0}, frame = {0};
    tiny_append(&strings, "", 1);
    for (const struct symbol *symbol = SYMBOLS; symbol < SYMBOLS + LENGTH(SYMBOLS); symbol++) {
        Elf64_Sym entry = {strings.count,
                           ELF64_ST_INFO(symbol->binding, STT_FUNC),
                           0,
                           1,
                           TINY_TEXT + symbol->offset,
                           symbol->bytes};
        tiny_append(&symbols, &entry, sizeof entry);
        tiny_append(&strings, symbol->name, strlen(symbol->name) + 1);
    }
    static const uint64_t starts[] = {0x10, 0x200, 0x240};
    for (size_t i = 0; i < LENGTH(starts); i++)
        tiny_add_function(&frame, TINY_TEXT + starts[i], 0x40, BYTES(DW_CFA_nop), false);
    struct tiny_section sections[] = {{".text", cursor_over(code, sizeof code)},
                                      {".symtab", tiny_cursor(&symbols)},
                                      {".strtab", tiny_cursor(&strings)},
                                      {".eh_frame", tiny_cursor(&frame)}};
    struct blob file = tiny_elf(ET_DYN, sections, LENGTH(sections));
    ARRAY_FREE(&symbols);
    ARRAY_FREE(&strings);
    ARRAY_FREE(&frame);
    return file;
}

/* The library, in a file that the test can change through `fd`. */
static struct module *open_library(int *fd)
{
    AUTO(blob_free) struct blob file = library();
    struct module *module;
    *fd = memfd_create("library", 0);
    assert_int_equal(write(*fd, file.data, file.bytes), file.bytes);
    assert_int_equal(module_open(dup(*fd), "/lib/tiny.so", &module, NULL), 0);
    return module;
}

/* Frame i is at offsets[i]. */
static void name(struct profile *profile, struct module *module, const uint64_t *offsets,
                 size_t count)
{
    struct profile_module row = {string_pool_intern(&profile->strings, "/lib/tiny.so (deleted)")};
    assert_int_equal(ARRAY_PUSH(&profile->modules, row), 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(profile_intern_frame(profile, 0, TINY_TEXT + offsets[i]), i);
    profile_intern_frame(profile, PROFILE_NONE, 1234);
    assert_int_equal(naming_apply(profile, &module, &(struct naming_options){0}), 0);
}

static const char *name_of(const struct profile *profile, uint32_t frame)
{
    return profile_text(profile, profile_frame_function(profile, frame)->name);
}

static void each_address_gets_its_own_function_and_never_a_neighbours(void **state)
{
    (void)state;
    static const uint64_t offsets[] = {0x0f,  0x10,  0x4f,  0x60,  0x11f,
                                       0x120, 0x130, 0x23f, 0x240, 0x300};
    static const char *const names[] = {
        "write", "tiny.so+0x10010", "tiny.so+0x10010", "tiny.so+0x10060", "outer",    "inner",
        "outer", "sizeless",        "tiny.so+0x10240", "ns::work",        "[unknown]"};
    AUTO_CLOSE int fd;
    struct module *module = open_library(&fd);
    AUTO(profile_deinit) struct profile profile = {0};
    name(&profile, module, offsets, LENGTH(offsets));
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_string_equal(name_of(&profile, i), names[i]);
    assert_int_equal(profile.frames.items[1].function, profile.frames.items[2].function);
    assert_int_equal(profile_frame_function(&profile, 1)->kind, FUNCTION_UNNAMED);
    assert_string_equal(profile_text(&profile, profile_frame_function(&profile, 9)->system_name),
                        "_ZN2ns4workEi.cold");
    assert_int_equal(profile.notes.count, 0);
    module_destroy(module);
}

static void answers_outlast_the_file_and_an_overwritten_file_gives_none(void **state)
{
    (void)state;
    AUTO_CLOSE int fd;
    struct module *module = open_library(&fd);
    AUTO(profile_deinit) struct profile first = {0}, again = {0}, more = {0};
    name(&first, module, (uint64_t[]){0}, 1);
    assert_int_equal(write(fd, "another build", 13), 13);
    name(&again, module, (uint64_t[]){0}, 1);
    assert_string_equal(name_of(&again, 0), "write");
    assert_int_equal(again.notes.count, 0); /* the file was not even looked at */
    name(&more, module, (uint64_t[]){0x100}, 1);
    assert_string_equal(name_of(&more, 0), "tiny.so+0x10100");
    assert_non_null(strstr(profile_text(&more, more.notes.items[0]), "overwritten"));
    module_destroy(module);
}

static void what_is_not_a_64_bit_elf_file_is_refused_with_the_reason(void **state)
{
    (void)state;
    AUTO(blob_free) struct blob file = library();
    struct module *module;
    struct error error;
    assert_int_equal(module_open_memory("#!/bin/sh", 9, "a", &module, &error), -ENOEXEC);
    assert_string_equal(error.message, "a is not an ELF file");
    file.data[EI_CLASS] = ELFCLASS32;
    assert_int_equal(module_open_memory(file.data, file.bytes, "a", &module, &error), -ENOEXEC);
    assert_string_equal(error.message, "a is not a 64-bit little-endian ELF file");
}

static void names_are_short_and_full_on_request(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"main", "main", "main"},
        {"parse.isra.0.cold", "parse", "parse.isra.0.cold"},
        {"runtime.coldStart", "runtime.coldStart", "runtime.coldStart"},
        {"_Znot", "_Znot", "_Znot"},
        {"List(u8).add</script>", "List(u8).add</script>", "List(u8).add</script>"},
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back",
         "std::vector<int, std::allocator<int> >::push_back(int const&)"},
        {"_Znwm@plt", "operator new@plt", "operator new(unsigned long)@plt"},
        {"_ZlsIiEvR1AT_", "operator<<", "void operator<< <int>(A&, int)"},
        {"_ZNK1AIiEptEv", "A::operator->", "A<int>::operator->() const"},
        {"_ZN12_GLOBAL__N_14nameB5cxx11Ev", "(anonymous namespace)::name",
         "(anonymous namespace)::name[abi:cxx11]()"},
        {"_ZZNK1A3runEiENKUlcE_clEc", "A::run::{lambda#1}::operator()",
         "A::run(int) const::{lambda(char)#1}::operator()(char) const"},
        {"_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", "core::ptr::drop_in_place",
         "core::ptr::drop_in_place<u8>"},
        {"_RINvCs1_3app4sortmEB2_", "app::sort", "app::sort::<u32>"},
        {"_RNvXCs1_3appNtB2_4TreeNtB2_4Walk4next", "<app::Tree as app::Walk>::next",
         "<app::Tree as app::Walk>::next"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *brief = demangle_short(cases[i][0]), *full = demangle_full(cases[i][0]);
        assert_string_equal(brief, cases[i][1]);
        assert_string_equal(full, cases[i][2]);
    }
    AUTO_FREE char *plain = demangle_short_source("sort<std::pair<int, int> >");
    assert_string_equal(plain, "sort");
}

static void a_name_that_doubles_at_each_step_stays_mangled(void **state)
{
    (void)state;
    char symbol[512] = "_Z1f1AIiiE", *end = symbol + strlen(symbol);
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTU"; *digit; digit++)
        end += sprintf(end, "S_IS%c_S%c_E", *digit, *digit);
    AUTO_FREE char *full = demangle_full(symbol);
    assert_string_equal(full, symbol);
}

static int describe_record(void *text, uint64_t address, const struct jit_record *record)
{
    sprintf(strchr(text, 0), "%x %s at %d in %d|", (int)address, record->name, (int)record->time_ns,
            (int)record->end_offset);
    return 0;
}

/* The records for the addresses 0x10, 0x20 and 0x30. */
static void assert_jit_names(__typeof__(jit_search_dump) *search, struct cursor file,
                             const char *expected)
{
    AUTO(query_list_deinit) query_list queries = {0};
    for (uint64_t address = 0x10; address <= 0x30; address += 0x10)
        assert_int_equal(ARRAY_PUSH(&queries, (struct query){address}), 0);
    FILE *stream = fmemopen((void *)file.next, file.left, "r");
    char found[200] = "";
    assert_int_equal(search(stream, &queries, describe_record, found), 0);
    fclose(stream);
    assert_string_equal(found, expected);
}

static void a_perf_map_names_ranges_by_its_whole_lines(void **state)
{
    (void)state;
    const char *map = "10 20 old\nnot a line\n0x20 0x1 void a b()\r\n\n30 10 half a li";
    assert_jit_names(jit_search_perf_map, cursor_over(map, strlen(map)),
                     "10 old at 0 in 10|20 old at 0 in 10|20 void a b() at 0 in 42|");
}

static void a_jitdump_follows_code_that_moves(void **state)
{
    (void)state;
    tiny_bytes dump = {0};
    tiny_append(&dump, (uint32_t[10]){0x4a695444, 1, 40}, 40);
    /* Type and size, time, ids, vma; then address, size and index, after the old one in a move. */
    tiny_append(&dump, (uint64_t[]){UINT64_C(64) << 32, 5, 0, 0, 0x10, 4, 7}, 56);
    tiny_append(&dump, "f\0......", 8);
    tiny_append(&dump, (uint64_t[]){UINT64_C(16) << 32 | 3, 0}, 16);
    tiny_append(&dump, (uint64_t[]){UINT64_C(64) << 32 | 1, 9, 0, 0, 0x10, 0x2e, 4, 7}, 64);
    tiny_append(&dump, (uint64_t[]){UINT64_C(64) << 32, 0, 0, 0, 0x20}, 40);
    assert_jit_names(jit_search_dump, tiny_cursor(&dump), "10 f at 5 in 104|30 f at 9 in 184|");
    ARRAY_FREE(&dump);
}

int main(void)
{
    unsetenv("DEBUGINFOD_URLS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_address_gets_its_own_function_and_never_a_neighbours),
        cmocka_unit_test(answers_outlast_the_file_and_an_overwritten_file_gives_none),
        cmocka_unit_test(what_is_not_a_64_bit_elf_file_is_refused_with_the_reason),
        cmocka_unit_test(names_are_short_and_full_on_request),
        cmocka_unit_test(a_name_that_doubles_at_each_step_stays_mangled),
        cmocka_unit_test(a_perf_map_names_ranges_by_its_whole_lines),
        cmocka_unit_test(a_jitdump_follows_code_that_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
