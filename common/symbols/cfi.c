#include "common/symbols/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/map.h"

#define MAX_COMMONS (1 << CFI_COMMON_BITS)
#define MAX_COMMON_BYTES 1024
#define MAX_SECTION_BYTES (256 << 20)
#define MAX_PROGRAM_BYTES ((1 << (32 - CFI_COMMON_BITS)) - 1)
#define RADIX_BITS 10

enum {
    EH_FRAME,
    DEBUG_FRAME
};

/* A common information entry. Equal ones are kept once: each object file brings its own. */
struct cfi_shared {
    struct cfi_common common;
    struct blob instructions; /* the rules point into these */
    uint8_t section, pointer_encoding, return_column;
    bool has_augmentation_data;
};

/* Reads a DW_EH_PE value that is absolute or relative to its own place in `section`. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding,
                             const struct cfi_section *section)
{
    uint64_t base = 0;
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        base = section->address + (uint64_t)(cursor->next - section->contents.data);
    else if (encoding & 0x70)
        cursor_fail(cursor);
    switch (encoding & 0x0f) {
    case DW_EH_PE_sdata4:
        return base + cursor_signed(cursor, 4);
    case DW_EH_PE_udata4:
        return base + cursor_u32(cursor);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_u64(cursor);
    case DW_EH_PE_sdata2:
        return base + cursor_signed(cursor, 2);
    case DW_EH_PE_udata2:
        return base + cursor_unsigned(cursor, 2);
    case DW_EH_PE_uleb128:
        return base + cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return base + cursor_sleb(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static bool read_augmentation(const Dwarf_CIE *entry, const struct cfi_section *section,
                              struct cfi_shared *shared)
{
    struct cursor data = cursor_over(entry->augmentation_data, entry->augmentation_data_size);
    shared->has_augmentation_data = entry->augmentation[0] == 'z';
    for (const char *letter = entry->augmentation + shared->has_augmentation_data; *letter;
         letter++) {
        if (*letter == 'R')
            shared->pointer_encoding = cursor_u8(&data);
        else if (*letter == 'L')
            cursor_u8(&data);
        else if (*letter == 'P')
            read_pointer(&data, cursor_u8(&data) & 0x0f, section);
        else if (*letter == 'S')
            shared->common.signal_frame = true;
        else if (*letter != 'B' && *letter != 'G') /* a key for signing, and memory tags */
            return false;
    }
    return !data.failed;
}

static bool is_same(const struct cfi_shared *a, const struct cfi_shared *b)
{
    return a->section == b->section && a->pointer_encoding == b->pointer_encoding &&
           a->return_column == b->return_column &&
           a->has_augmentation_data == b->has_augmentation_data &&
           a->common.code_factor == b->common.code_factor &&
           a->common.data_factor == b->common.data_factor &&
           a->common.signal_frame == b->common.signal_frame &&
           a->instructions.bytes == b->instructions.bytes &&
           memcmp(a->instructions.data, b->instructions.data, a->instructions.bytes) == 0;
}

/* The entry's index in `commons`, or MAX_COMMONS if it is of no use. */
static uint32_t add_common(struct cfi *cfi, uint8_t section, const Dwarf_CIE *entry)
{
    size_t bytes = entry->initial_instructions_end - entry->initial_instructions;
    struct cfi_shared shared = {
        .common = {entry->code_alignment_factor, entry->data_alignment_factor},
        .instructions = {(uint8_t *)entry->initial_instructions, bytes},
        .section = section,
    };
    /* Some assembly keeps its return address in a register of its own choice. */
    if (entry->return_address_register != REGISTER_RETURN)
        shared.common.rules.registers[REGISTER_RETURN] =
            (struct cfi_rule){CFI_REGISTER, .base = entry->return_address_register};
    shared.return_column = entry->return_address_register;
    if (entry->return_address_register >= REGISTER_COUNT ||
        !read_augmentation(entry, &cfi->sections[section], &shared))
        return MAX_COMMONS;
    for (size_t i = 0; i < cfi->commons.count; i++)
        if (is_same(&cfi->commons.items[i], &shared))
            return i;

    AUTO_FREE uint8_t *copy = malloc(bytes + 1);
    if (!copy || cfi->commons.count == MAX_COMMONS)
        return MAX_COMMONS;
    shared.instructions.data = memcpy(copy, entry->initial_instructions, bytes);
    struct cfi_machine machine;
    cfi_machine_start(&machine, &shared.common, blob_cursor(shared.instructions));
    if (!cfi_machine_next(&machine))
        return MAX_COMMONS;
    shared.common.rules = machine.rules;
    if (ARRAY_PUSH(&cfi->commons, shared) < 0)
        return MAX_COMMONS;
    copy = NULL;
    return cfi->commons.count - 1;
}

static int add_function(struct cfi *cfi, uint32_t common, const Dwarf_FDE *entry)
{
    const struct cfi_shared *shared = &cfi->commons.items[common];
    const struct cfi_section *section = &cfi->sections[shared->section];
    struct cursor cursor = cursor_over(entry->start, entry->end - entry->start);
    uint64_t address = read_pointer(&cursor, shared->pointer_encoding, section);
    uint64_t bytes = read_pointer(&cursor, shared->pointer_encoding & 0x0f, section);
    if (shared->has_augmentation_data)
        cursor_take(&cursor, cursor_uleb(&cursor));
    uint64_t start = address - cfi->file->code_start;
    uint64_t limit = cfi_code_bytes(cfi->file);
    /* The linker leaves the entries of discarded functions at address 0. */
    if (cursor.failed || !address || !bytes || start >= limit || bytes > limit - start ||
        cursor.left > MAX_PROGRAM_BYTES)
        return 0;
    return ARRAY_PUSH(&cfi->functions,
                      (struct cfi_function){start, bytes, cursor.next - section->contents.data,
                                            cursor.left, common});
}

static int add_section(struct cfi *cfi, uint8_t section)
{
    struct blob contents = cfi->sections[section].contents;
    Elf_Data data = {.d_buf = contents.data, .d_size = contents.bytes};
    const unsigned char *ident = cfi->file->header.e_ident;
    AUTO(map_deinit) struct map commons = {0}; /* by offset */
    for (Dwarf_Off offset = 0, next; offset < MIN(contents.bytes, MAX_SECTION_BYTES);
         offset = next) {
        Dwarf_CFI_Entry entry, other;
        next = offset;
        int result = dwarf_next_cfi(ident, &data, section == EH_FRAME, offset, &next, &entry);
        if (result > 0 || next <= offset)
            break;
        if (result < 0 || dwarf_cfi_cie_p(&entry))
            continue;
        Dwarf_Off place = entry.fde.CIE_pointer, unused;
        uint32_t common = map_get(&commons, place);
        if (common == MAP_ABSENT) {
            struct cursor length = cursor_at(blob_cursor(contents), place);
            bool valid =
                cursor_u32(&length) - 1 < MAX_COMMON_BYTES &&
                dwarf_next_cfi(ident, &data, section == EH_FRAME, place, &unused, &other) == 0 &&
                dwarf_cfi_cie_p(&other);
            common = valid ? add_common(cfi, section, &other.cie) : MAX_COMMONS;
            if (map_put(&commons, place, common) < 0)
                return -ENOMEM;
        }
        if (common != MAX_COMMONS && add_function(cfi, common, &entry.fde) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Without section headers, .eh_frame_hdr tells where .eh_frame starts; a zero length ends it. */
static void load_eh_frame(struct cfi_section *section, const struct elf_file *file)
{
    const Elf64_Shdr *header = elf_file_section(file, ".eh_frame");
    const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
    uint8_t bytes[12];
    struct elf_extent extent = {0};
    if (header) {
        section->address = header->sh_addr;
        extent = elf_section_extent(header);
    } else if (segment && elf_file_read(file, segment->p_offset, bytes, sizeof bytes)) {
        struct cfi_section index = {{bytes, sizeof bytes}, segment->p_vaddr};
        struct cursor cursor = cursor_at(blob_cursor(index.contents), 4);
        section->address = read_pointer(&cursor, bytes[1], &index);
        if (!cursor.failed)
            extent = elf_file_extent_at(file, section->address);
    }
    extent.bytes = MIN(extent.bytes, MAX_SECTION_BYTES);
    section->file_offset = extent.offset;
    section->contents = elf_file_load(file, extent);
}

static void load_debug_frame(struct cfi_section *section, const struct elf_file *file)
{
    const Elf64_Shdr *plain = elf_file_section(file, ".debug_frame");
    section->contents =
        elf_file_load_section(file, plain ?: elf_file_section(file, ".zdebug_frame"));
    section->compressed = !plain || plain->sh_flags & SHF_COMPRESSED;
    section->file_offset = plain ? plain->sh_offset : 0;
}

/* A radix sort: several times faster than qsort here, and stable, so .eh_frame wins a tie. */
static int sort_functions(struct cfi *cfi)
{
    size_t count = cfi->functions.count;
    AUTO_FREE struct cfi_function *spare = malloc(count * sizeof *spare);
    if (!spare)
        return -ENOMEM;
    for (unsigned shift = 0; CFI_MAX_CODE_BYTES >> shift > 1; shift += RADIX_BITS) {
        struct cfi_function *from = cfi->functions.items;
        uint32_t places[(1 << RADIX_BITS) + 1] = {0}, mask = (1 << RADIX_BITS) - 1;
        for (size_t i = 0; i < count; i++)
            places[(from[i].start >> shift & mask) + 1]++;
        for (size_t digit = 0; digit < mask; digit++)
            places[digit + 1] += places[digit];
        for (size_t i = 0; i < count; i++)
            spare[places[from[i].start >> shift & mask]++] = from[i];
        cfi->functions.items = spare;
        spare = from;
    }
    cfi->functions.capacity = count;
    return 0;
}

/* Where two overlap, the later one takes over. */
static void remove_overlaps(struct cfi *cfi)
{
    struct cfi_function *last = cfi->functions.items;
    ARRAY_EACH (function, &cfi->functions) {
        if (function->start == last->start)
            continue;
        last->bytes = MIN(last->bytes, function->start - last->start);
        *++last = *function;
    }
    cfi->functions.count = last - cfi->functions.items + 1;
}

int cfi_init(struct cfi *cfi, const struct elf_file *file, bool with_debug_frame)
{
    *cfi = (struct cfi){file};
    load_eh_frame(&cfi->sections[EH_FRAME], file);
    if (with_debug_frame)
        load_debug_frame(&cfi->sections[DEBUG_FRAME], file);
    if (add_section(cfi, EH_FRAME) < 0 || add_section(cfi, DEBUG_FRAME) < 0 ||
        (cfi->functions.count && sort_functions(cfi) < 0)) {
        ARRAY_FREE(&cfi->functions);
        return -ENOMEM;
    }
    if (cfi->functions.count)
        remove_overlaps(cfi);
    return 0;
}

void cfi_release(struct cfi *cfi)
{
    for (size_t i = 0; i < LENGTH(cfi->sections); i++)
        if (!cfi->sections[i].compressed)
            blob_free(&cfi->sections[i].contents);
}

void cfi_deinit(struct cfi *cfi)
{
    for (size_t i = 0; i < LENGTH(cfi->sections); i++)
        blob_free(&cfi->sections[i].contents);
    ARRAY_EACH (shared, &cfi->commons)
        blob_free(&shared->instructions);
    ARRAY_FREE(&cfi->commons);
    ARRAY_FREE(&cfi->functions);
}

/* The first function that ends after `address`, or NULL. */
static const struct cfi_function *cfi_find_from(const struct cfi *cfi, uint64_t address)
{
    size_t low = 0, high = cfi->functions.count;
    while (low < high) {
        const struct cfi_function *middle = &cfi->functions.items[(low + high) / 2];
        if (cfi_function_start(cfi, middle) + middle->bytes <= address)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low < cfi->functions.count ? &cfi->functions.items[low] : NULL;
}

const struct cfi_function *cfi_find(const struct cfi *cfi, uint64_t address)
{
    const struct cfi_function *function = cfi_find_from(cfi, address);
    return function && cfi_function_start(cfi, function) <= address ? function : NULL;
}

void cfi_start(const struct cfi *cfi, const struct cfi_function *function,
               struct cfi_machine *machine, struct blob *storage)
{
    const struct cfi_shared *shared = &cfi->commons.items[function->common];
    const struct cfi_section *section = &cfi->sections[shared->section];
    struct cursor source = cursor_at(blob_cursor(section->contents), function->program);
    if (!section->contents.data) {
        *storage =
            elf_file_load(cfi->file, (struct elf_extent){section->file_offset + function->program,
                                                         function->program_bytes});
        source = blob_cursor(*storage);
    }
    cfi_machine_start(machine, &shared->common,
                      function->program_bytes ? cursor_split(&source, function->program_bytes)
                                              : cursor_over(NULL, 0));
}

bool cfi_is_signal_frame(const struct cfi *cfi, const struct cfi_function *function)
{
    return cfi->commons.items[function->common].common.signal_frame;
}

size_t cfi_bytes(const struct cfi *cfi)
{
    return cfi->functions.capacity * sizeof *cfi->functions.items +
           cfi->commons.capacity * sizeof *cfi->commons.items +
           cfi->sections[DEBUG_FRAME].contents.bytes;
}
