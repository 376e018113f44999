#include "common/symbols/instruction.h"

struct cursor code_at(struct code_reader *reader, uint64_t address, size_t wanted)
{
    uint64_t into = address - reader->start;
    if (into > reader->count || reader->count - into < wanted) {
        reader->start = address;
        reader->count =
            elf_file_read_at(reader->file, address, reader->bytes, sizeof reader->bytes);
        into = 0;
    }
    return cursor_over(reader->bytes + into, reader->count - into);
}
