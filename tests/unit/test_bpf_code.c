/* What the BPF engine knows of code: perf's records, address spaces built from them, and the
 * kernel's symbols. */
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "daemon/engine/bpf/code_log.h"
#include "daemon/engine/bpf/kernel_symbols.h"
#include "daemon/recording/address_space.h"
#include "tests/unit/unit.h"

static void add_record(struct code_log *log, uint32_t type, uint16_t misc, uint64_t time_ns)
{
    struct {
        struct perf_event_header header;
        uint64_t ids, start, bytes, offset, device, inode, generation, protection;
        char path[8];
        int32_t pid, tid;
        uint64_t time_ns;
    } record = {{type, misc, sizeof record},
                .start = 0x1000,
                .bytes = 0x2000,
                .inode = 7,
                .path = "/bin/a b", /* it fills its field, and so has no NUL */
                .pid = 5,
                .tid = 6,
                .time_ns = time_ns};
    code_log_add(log, &record, sizeof record);
}

static void changes_of_several_cpus_come_out_in_order(void **state)
{
    (void)state;
    struct code_log log = {0};
    add_record(&log, PERF_RECORD_MMAP2, 0, 30);
    add_record(&log, PERF_RECORD_COMM, 0, 5); /* only a new name */
    add_record(&log, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, 10);
    assert_null(code_log_take(&log, 9));
    assert_true(code_log_take(&log, 29)->exec);
    assert_null(code_log_take(&log, 29));
    add_record(&log, PERF_RECORD_MMAP2, 0, 20);
    const struct code_change *change = code_log_take(&log, 100);
    assert_int_equal(change->time_ns, 20);
    assert_int_equal(change->tid, 6);
    assert_int_equal(change->mapping.end, 0x3000);
    assert_string_equal(change->mapping.path, "/bin/a b");
    assert_false(log.incomplete);
    add_record(&log, PERF_RECORD_LOST, 0, 40);
    assert_true(log.incomplete);
    code_log_deinit(&log);
}

/* Against a model with one owner for each page. An offset tells which mapping a part came from. */
static void a_new_mapping_replaces_exactly_what_it_overlaps(void **state)
{
    (void)state;
    uint64_t seed = 2, owners[64] = {0};
    struct address_space *space = NULL;
    for (uint64_t owner = 1; owner < 500; owner++) {
        uint64_t first = random_below(&seed, 56), end = first + 1 + random_below(&seed, 8);
        struct maps_entry entry = {first << 12, end << 12, (owner << 32) + (first << 12),
                                   .path = ""};
        struct address_space *next = address_space_with(space, NULL, -1, &entry);
        assert_non_null(next);
        assert_true(address_space_has(next, &entry));
        address_space_release(space);
        space = next;
        for (uint64_t page = 0; page < LENGTH(owners); page++) {
            owners[page] = page >= first && page < end ? owner : owners[page];
            const struct mapping *found = address_space_find(space, page << 12);
            assert_int_equal(found ? found->offset - found->start : 0, owners[page] << 32);
        }
        assert_int_equal(space->regions.count, space->mappings.count);
    }
    address_space_release(space);
}

static int read_symbols(struct kernel_symbols *table, const char *text)
{
    FILE *stream = fmemopen((char *)text, strlen(text), "r");
    int result = kernel_symbols_read(table, stream);
    fclose(stream);
    return result;
}

static void kernel_addresses_get_the_function_before_them(void **state)
{
    (void)state;
    AUTO(kernel_symbols_deinit) struct kernel_symbols table = {0};
    AUTO(profile_deinit) struct profile profile = {0};
    assert_int_equal(read_symbols(&table, "0000000000000000 T hidden\n"), -EPERM);
    assert_int_equal(read_symbols(&table, "ffffffffc0000000 t in_module\t[ext4]\n"
                                          "ffffffff81000100 T second\n"
                                          "ffffffff81000080 D data\n"
                                          "ffffffff81000000 T first\n"),
                     0);
    static const struct {
        uint64_t address;
        const char *name;
    } cases[] = {{0xffffffff810000ff, "first"},
                 {0xffffffff81000100, "second"},
                 {0xffffffffc0000010, "in_module"},
                 {0xffffffff80000000, "[unknown]"},
                 {0xffffffffa0000000, "[unknown]"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        uint32_t frame = kernel_symbols_frame(&table, &profile, cases[i].address);
        const struct profile_function *function = profile_frame_function(&profile, frame);
        assert_string_equal(profile_text(&profile, function->name), cases[i].name);
        assert_int_equal(function->kind, FUNCTION_KERNEL);
        assert_int_equal(profile.frames.items[frame].address, 0);
    }
}

static void a_map_keeps_its_other_keys_when_one_is_removed(void **state)
{
    (void)state;
    AUTO(map_deinit) struct map map = {0};
    uint64_t seed = 3;
    bool present[100] = {0};
    for (int i = 0; i < 5000; i++) {
        uint32_t key = random_below(&seed, LENGTH(present)), count = 0;
        present[key] = random_below(&seed, 2);
        if (present[key])
            assert_int_equal(map_put(&map, key, key + 1), 0);
        else
            map_remove(&map, key);
        for (key = 0; key < LENGTH(present); count += present[key++])
            assert_int_equal(map_get(&map, key), present[key] ? key + 1 : MAP_ABSENT);
        assert_int_equal(map.count, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_of_several_cpus_come_out_in_order),
        cmocka_unit_test(a_new_mapping_replaces_exactly_what_it_overlaps),
        cmocka_unit_test(kernel_addresses_get_the_function_before_them),
        cmocka_unit_test(a_map_keeps_its_other_keys_when_one_is_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
