/* Perf maps, jitdumps, the naming process's answers, the index of a .dwp file, and symbols: the
 * first byte chooses which. */
#include "common/symbols/demangle.h"
#include "common/symbols/dwarf_package.h"
#include "common/symbols/jit_label.h"
#include "common/symbols/jit_search.h"
#include "tests/fuzz/module_checks.h"
#include "tests/unit/tiny_elf.h"

static int label(void *profile, uint64_t address, const struct jit_record *record)
{
    enum jit_runtime runtime = address % 2 ? RUNTIME_JVM : RUNTIME_NODE;
    REQUIRE(*record->name && jit_label_function(profile, 0, runtime, record->name) != PROFILE_NONE);
    return 0;
}

static void search(__typeof__(jit_search_dump) *reader, struct cursor head, struct cursor input)
{
    tiny_bytes file = {0};
    tiny_append(&file, head.next, head.left);
    tiny_append(&file, input.next, input.left);
    query_list queries = {0};
    for (uint64_t address = 0; address < 1000; address += 7)
        REQUIRE(ARRAY_PUSH(&queries, (struct query){address}) == 0);
    FILE *stream = fmemopen(file.items, file.count, "r");
    struct profile profile = {0};
    REQUIRE(stream && reader(stream, &queries, label, &profile) != -ENOMEM);
    profile_deinit(&profile);
    fclose(stream);
    query_list_deinit(&queries);
    ARRAY_FREE(&file);
}

/* Not mangled, which leaves libiberty out: it runs where a crash is contained. */
static void shorten(struct cursor input)
{
    char *symbol = strndup((const char *)input.next, input.left);
    REQUIRE(symbol);
    char *name = symbol[0] == '_' ? strdup(symbol) : demangle_short(symbol);
    REQUIRE(name && strlen(name) <= strlen(symbol));
    free(name);
    free(symbol);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t dump_header[10] = {0x4a695444, 1, sizeof dump_header};
    struct cursor input = cursor_over(data, size);
    struct name_cache names = {0};
    switch (cursor_u8(&input) % 5) {
    case 0:
        search(jit_search_perf_map, BYTES('\n'), input);
        break;
    case 1:
        search(jit_search_dump, cursor_over(dump_header, sizeof dump_header), input);
        break;
    case 2:
        REQUIRE(name_cache_merge(&names, input) != -ENOMEM);
        break;
    case 4: {
        struct elf_extent parts[DWARF_PACKAGE_PARTS];
        uint64_t id = cursor_u64(&input), all_bytes = 0;
        dwarf_package_look_up(input, id, parts, &all_bytes);
        break;
    }
    default:
        shorten(input);
    }
    name_cache_deinit(&names);
    return 0;
}
