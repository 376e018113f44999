#include "common/symbols/plt_stubs.h"

#include <sys/param.h>

#include "common/symbols/instruction.h"

#define STUB_BYTES 16

/* A stub is entered by a call and left by a jump. The resolver's stub is the exception: it pushes
 * a word of the GOT on top of the index that was pushed before. */
void plt_stubs_add_rows(const struct elf_file *file, const Elf64_Shdr *section, span_list *rows)
{
    struct code_reader code = {file};
    struct instruction step;
    struct span run = {section->sh_addr, section->sh_addr, {.kind = ROW_SP, .cfa_offset = 8}};
    int32_t depth = 8;
    while (run.end - section->sh_addr < MIN(section->sh_size, PLT_MAX_BYTES) &&
           instruction_decode(&code, run.end, &step) && step.control != CONTROL_CALL) {
        if (step.pushes_memory)
            depth = 16;
        if (depth != run.row.cfa_offset) {
            span_add(rows, run.start, run.end, run.row);
            run.start = run.end;
            run.row.cfa_offset = depth;
        }
        run.end += step.bytes;
        if (step.control == CONTROL_JUMP)
            depth = 8;
        else if (step.sp == SP_MOVED && step.amount == -8)
            depth += 8;
    }
    span_add(rows, run.start, run.end, run.row);
}

/* The GOT slot that the code jumps through, or 0. */
static uint64_t jump_slot(const struct elf_file *file, uint64_t address, size_t bytes)
{
    uint8_t stub[STUB_BYTES];
    struct cursor cursor = cursor_over(stub, elf_file_read_at(file, address, stub, bytes));
    if (cursor.left >= 4 && memcmp(cursor.next, "\xf3\x0f\x1e\xfa", 4) == 0) /* endbr64 */
        cursor_take(&cursor, 4);
    if (cursor.left >= 6 && memcmp(cursor.next, "\x41\xbb", 2) == 0) /* mov $index, %r11d */
        cursor_take(&cursor, 6);
    if (cursor.left && *cursor.next == 0xf2) /* bnd */
        cursor_take(&cursor, 1);
    if (cursor_unsigned(&cursor, 2) != 0x25ff) /* jmp *slot(%rip) */
        return 0;
    int64_t distance = cursor_signed(&cursor, 4);
    return cursor.failed ? 0 : address + (cursor.next - stub) + distance;
}

/* Short stubs, two in the room of one, have no lazy part. */
uint64_t plt_stubs_slot(const struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
    uint64_t into = address - section->sh_addr, start = address - into % STUB_BYTES;
    uint64_t first = jump_slot(file, start, STUB_BYTES);
    return into % STUB_BYTES >= 8 && first ? jump_slot(file, start + 8, 8) ?: first : first;
}
