#include "common/symbols/holes.h"

#include <sys/param.h>

#include "common/symbols/known_code.h"

#define MIN_HOLE_BYTES 32
#define SAMPLES 64
#define MAX_FUNCTION_BYTES (256 << 10)
#define FUNCTION_ALIGNMENT 16

/* Some linkers put constants in the segment of the code. BOLT leaves the old code behind, unused.
 */
static void find_code(const struct elf_file *file, span_list *code)
{
    uint64_t end = file->code_start + cfi_code_bytes(file);
    if (!file->sections.count)
        span_add(code, file->code_start, end, (struct unwind_row){0});
    ARRAY_EACH (section, &file->sections)
        if (section->sh_flags & SHF_EXECINSTR &&
            strcmp(elf_file_section_name(file, section), ".bolt.org.text") != 0)
            span_add(code, MAX(section->sh_addr, file->code_start),
                     MIN(section->sh_addr + section->sh_size, end), (struct unwind_row){0});
    span_sort(code);
}

void holes_find(const struct cfi *cfi, const span_list *settled, span_list *holes)
{
    span_list code = {0};
    find_code(cfi->file, &code);
    size_t function = 0, span = 0;
    uint64_t at = 0;
    ARRAY_EACH (section, &code) {
        for (at = MAX(at, section->start); at < section->end;) {
            uint64_t next_function = function < cfi->functions.count
                                         ? cfi_function_start(cfi, &cfi->functions.items[function])
                                         : UINT64_MAX;
            uint64_t next_span = span < settled->count ? settled->items[span].start : UINT64_MAX;
            uint64_t end = MIN(section->end, MIN(next_function, next_span));
            if (end >= at + MIN_HOLE_BYTES)
                span_add(holes, at, end, (struct unwind_row){.kind = ROW_FRAME_POINTER});
            if (end == section->end)
                break;
            end = end == next_function ? end + cfi->functions.items[function++].bytes
                                       : settled->items[span++].end;
            at = MAX(at, end);
        }
        at = MAX(at, section->end);
    }
    ARRAY_FREE(&code);
}

uint64_t holes_bytes(const span_list *holes)
{
    uint64_t bytes = 0;
    ARRAY_EACH (hole, holes)
        bytes += hole->end - hole->start;
    return bytes;
}

bool holes_keep_frame_pointers(struct code_reader *code, const span_list *holes)
{
    uint64_t stride = holes_bytes(holes) / SAMPLES + 1, offset = 0, hits = 0;
    ARRAY_EACH (hole, holes) {
        for (; offset < hole->end - hole->start; offset += stride) {
            struct cursor window = code_at(code, hole->start + offset, sizeof code->bytes);
            hits += window.left &&
                    memmem(window.next, window.left, FRAME_PROLOGUE.code, FRAME_PROLOGUE.bytes);
        }
        offset -= hole->end - hole->start;
    }
    return hits > SAMPLES / 2;
}

uint64_t holes_function_start(const struct elf_file *file, const struct span *hole,
                              uint64_t address)
{
    enum {
        STRIDE = 1024
    };
    uint8_t bytes[1 + STRIDE + KNOWN_CODE_MAX_BYTES];
    uint64_t lowest = address - MIN(address - hole->start, MAX_FUNCTION_BYTES);
    for (uint64_t at = address; at > lowest;) {
        uint64_t from = at - MIN(at - lowest, STRIDE);
        size_t count = elf_file_read_at(file, from, bytes, sizeof bytes);
        for (; at > from; at--) {
            const uint8_t *code = bytes + (at - from);
            if (at - from + FRAME_PROLOGUE.bytes <= count &&
                (memcmp(code, FRAME_PROLOGUE.code, FRAME_PROLOGUE.bytes) == 0 ||
                 (at % FUNCTION_ALIGNMENT == 0 && known_code_is_filler(code[-1]))))
                return at;
        }
    }
    return lowest == hole->start ? lowest : address;
}
