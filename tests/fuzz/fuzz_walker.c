/* Any rows and any stack: the walker must stay inside the stack, the table and its output. */
#include "common/base/cleanup.h"
#include "common/symbols/row_writer.h"
#include "common/unwind/walker.h"
#include "tests/fuzz/module_checks.h"

#define CODE_BYTES 1000
#define STACK_ADDRESS 0x8000

static struct unwind_table *read_table(struct cursor *input)
{
    struct row_writer writer;
    row_writer_init(&writer, cursor_u8(input), CODE_BYTES);
    for (int count = cursor_u8(input) % 32; count; count--) {
        uint64_t start = 4 * (uint64_t)cursor_u8(input), end = start + cursor_u8(input);
        struct unwind_row row = {.kind = cursor_u8(input) % (ROW_COMPLEX + 1)};
        row.fp_offset = (int16_t)cursor_signed(input, 1);
        row.cfa_offset = (int32_t)cursor_sleb(input);
        row_writer_add(&writer, start, end, row);
    }
    return row_writer_finish(&writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    AUTO_FREE struct unwind_table *table = read_table(&input);
    check_table(table);
    const struct walk_region regions[] = {
        {0, 1024, 0, table}, {2048, 3072}, {4096, 6000, 4200, table}};
    struct walk walk = {regions, cursor_u8(&input) % (LENGTH(regions) + 1)};
    walk.capacity = cursor_u8(&input);
    walk.frame.interrupted = cursor_u8(&input) & 1;
    walk.frame.pc = cursor_sleb(&input);
    walk.frame.sp = STACK_ADDRESS + (uint64_t)cursor_sleb(&input);
    walk.frame.fp = STACK_ADDRESS + (uint64_t)cursor_sleb(&input);

    /* Words are short in the input, so that they often point at code or into the stack. */
    size_t count = input.left / 2;
    AUTO_FREE uint64_t *words = malloc(count * sizeof *words + 1);
    AUTO_FREE uint64_t *addresses = malloc(walk.capacity * sizeof *addresses + 1);
    REQUIRE(words && addresses);
    for (size_t i = 0; i < count; i++) {
        words[i] = cursor_unsigned(&input, 2);
        words[i] = words[i] >= 0xff00 ? words[i] - 0x10000 : words[i];
    }
    struct walk_memory memory = {STACK_ADDRESS, STACK_ADDRESS + count * sizeof *words,
                                 (uintptr_t)words - STACK_ADDRESS};
    walk.memory = &memory;
    walk.addresses = addresses;
    enum walk_end end = walk_run(&walk);
    REQUIRE(walk.count <= walk.capacity && (end != WALK_FULL || walk.count == walk.capacity));
    return 0;
}
