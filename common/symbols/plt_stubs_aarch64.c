/* A stub is `adrp x16, page; ldr x17, [x16, #offset]; add; br x17`, in 16 to 32 bytes: the others
 * are for branch targets and pointer authentication. mold branches with x17 too. */
#include "common/symbols/plt_stubs.h"

#include <sys/param.h>

#include "common/symbols/instruction.h"

enum {
    WORD_BYTES = 4,
    HEADER_MAX_BYTES = 32,
    STUB_MAX_WORDS = 8
};

#define BRANCH_TO_X17 0xd61f0220

/* Only the resolver's stub, which comes first, moves sp. It leaves the link register alone. */
void plt_stubs_add_rows(const struct elf_file *file, const Elf64_Shdr *section, span_list *rows)
{
    struct code_reader code = {file};
    struct instruction step = {0};
    uint64_t start = section->sh_addr, end = start + MIN(section->sh_size, PLT_MAX_BYTES);
    int32_t depth = 0;
    for (; start < MIN(end, section->sh_addr + HEADER_MAX_BYTES) && step.control == CONTROL_NEXT &&
           instruction_decode(&code, start, &step);
         start += step.bytes) {
        span_add(rows, start, start + step.bytes,
                 (struct unwind_row){.kind = ROW_SP, .cfa_offset = depth});
        depth -= step.sp == SP_MOVED ? step.amount : 0;
    }
    span_add(rows, start, end, (struct unwind_row){.kind = ROW_SP});
}

uint64_t plt_stubs_slot(const struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
    /* Back from the branch that ends the stub. */
    uint32_t words[2 * STUB_MAX_WORDS] = {0};
    size_t before = MIN((address - section->sh_addr) / WORD_BYTES, STUB_MAX_WORDS), i = before;
    uint64_t first = (address & -WORD_BYTES) - before * WORD_BYTES;
    elf_file_read_at(file, first, words, sizeof words);
    while (i < LENGTH(words) - 1 && words[i] != BRANCH_TO_X17)
        i++;
    for (; i > 0; i--) {
        uint32_t page = words[i - 1], load = words[i];
        if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
            continue;
        int64_t pages = (int64_t)((int32_t)(page << 8) >> 13) * 4 + (page >> 29 & 3);
        return ((first + (i - 1) * WORD_BYTES) & -4096) + pages * 4096 + (load >> 10 & 0xfff) * 8;
    }
    return 0;
}
