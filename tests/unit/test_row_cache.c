/* Seeded property: with random rows and a random stack, the cache changes no walk. */
#include "tests/unit/unit.h"

#include "common/base/array.h"
#include "common/base/cleanup.h"
#include "common/symbols/row_writer.h"
#include "common/unwind/walker.h"

#define CODE_START 0x7f0000001000
#define CODE_BYTES 0x10000
#define STACK_WORDS 2048
#define MAX_FRAMES 64
#define WALKS 40000

static struct unwind_table *random_table(uint64_t *seed)
{
    static const uint8_t rare[] = {ROW_NONE, ROW_ROOT, ROW_FP, ROW_FP, ROW_COMPLEX, ROW_PLT};
    struct row_writer writer;
    row_writer_init(&writer, 0, CODE_BYTES);
    for (uint64_t start = 0, end; start < CODE_BYTES; start = end) {
        end = start + 1 + random_below(seed, random_below(seed, 8) ? 120 : 1000);
        uint64_t choice = random_below(seed, 80);
        struct unwind_row row = {.kind = choice < LENGTH(rare) ? rare[choice] : ROW_SP,
                                 .fp_offset =
                                     (int16_t)(choice % 4 ? -16 : -8 * (int)random_below(seed, 40)),
                                 .cfa_offset = 16 * (int32_t)(1 + random_below(seed, 8))};
        row_writer_add(&writer, start, end, row);
    }
    return row_writer_finish(&writer);
}

static void cached_walks_are_the_same(void **state)
{
    (void)state;
    static struct row_cache cache;
    static _Alignas(16) uint64_t stack[STACK_WORDS];
    uint64_t seed = 1, frame_count = 0;
    AUTO_FREE struct unwind_table *table = random_table(&seed);
    struct walk_region region = {CODE_START, CODE_START + CODE_BYTES, CODE_START, table};
    for (size_t i = 0; i < STACK_WORDS; i++)
        stack[i] = i % 2 ? CODE_START + random_below(&seed, CODE_BYTES)
                         : (uintptr_t)&stack[i] + 32 * random_below(&seed, 9);
    for (size_t round = 0; round < WALKS; round++) {
        uint64_t addresses[2][MAX_FRAMES],
            sp = (uintptr_t)&stack[2 * random_below(&seed, STACK_WORDS / 2)];
        struct walk_memory memory = {(uintptr_t)stack, (uintptr_t)(stack + STACK_WORDS)};
        struct walk plain = {.regions = &region,
                             .region_count = 1,
                             .memory = &memory,
                             .frame = {.pc = CODE_START + random_below(&seed, CODE_BYTES),
                                       .sp = sp,
                                       .fp = sp,
                                       .interrupted = true},
                             .addresses = addresses[0],
                             .capacity = 1 + random_below(&seed, MAX_FRAMES)};
        struct walk cached = plain;
        cached.addresses = addresses[1];
        cached.cache = &cache;
        assert_int_equal(walk_run(&cached), walk_run(&plain));
        assert_int_equal(cached.count, plain.count);
        assert_int_equal(cached.frame.sp, plain.frame.sp);
        assert_memory_equal(addresses[1], addresses[0], plain.count * sizeof(uint64_t));
        frame_count += plain.count;
    }
    assert_true(frame_count > UINT64_C(3) * WALKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(cached_walks_are_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
