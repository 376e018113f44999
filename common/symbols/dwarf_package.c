#include "common/symbols/dwarf_package.h"

#include <dwarf.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/symbols/dwarf_file.h"

#define MAX_COLUMNS 16

/* The parts of a unit that are read, and their numbers in the index. */
static const struct {
    const char *name;
    uint32_t column, since_version;
} PARTS[DWARF_PACKAGE_PARTS] = {
    {".debug_info.dwo", 1, 2},
    {".debug_abbrev.dwo", 3, 2},
    {".debug_str_offsets.dwo", 6, 2},
    {".debug_rnglists.dwo", 8, 5},
};

bool dwarf_package_look_up(struct cursor index, uint64_t id, struct elf_extent *parts,
                           uint64_t *all_bytes)
{
    uint32_t version = cursor_u32(&index) & UINT16_MAX;
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    if (columns > MAX_COLUMNS)
        return false;
    struct cursor ids = cursor_split(&index, slots * 8), rows = cursor_split(&index, slots * 4);
    struct cursor kinds = cursor_split(&index, columns * 4);
    uint64_t row = 0, slot = id;
    for (uint64_t tries = 0; tries < slots && !row; tries++, slot += id >> 32 | 1) {
        struct cursor slot_id = cursor_at(ids, slot % slots * 8);
        struct cursor slot_row = cursor_at(rows, slot % slots * 4);
        uint32_t found = cursor_u32(&slot_row);
        if (!found)
            break;
        row = cursor_u64(&slot_id) == id ? found : 0;
    }
    if (!row || row > units)
        return false;
    struct cursor offsets = cursor_at(index, (row - 1) * columns * 4);
    struct cursor sizes = cursor_at(index, (units + row - 1) * columns * 4);
    for (uint64_t column = 0; column < columns; column++) {
        uint32_t kind = cursor_u32(&kinds);
        struct elf_extent extent = {cursor_u32(&offsets), cursor_u32(&sizes)};
        *all_bytes += extent.bytes;
        for (size_t i = 0; i < LENGTH(PARTS); i++)
            if (PARTS[i].column == kind && version >= PARTS[i].since_version)
                parts[i] = extent;
    }
    return !sizes.failed;
}

static bool append_whole(struct blob *image, const struct elf_file *file, const char *name)
{
    const Elf64_Shdr *section = elf_file_section(file, name);
    return !section || elf_file_append_section(file, section, image);
}

static bool open_package(struct dwarf_package *package)
{
    const struct elf_file *file = &package->file, *program = package->program;
    struct blob *image = &package->image;
    package->found = debug_file_find_package(package->search, &package->file);
    if (!package->found || !section_image_begin(&package->shared, image, file) ||
        !append_whole(image, file, ".debug_str.dwo"))
        return false;
    section_image_add(&package->shared, image, ".debug_str.dwo", sizeof package->shared);
    package->ranges_offset = image->bytes;
    if (!append_whole(image, program, ".debug_ranges"))
        return false;
    package->shared_bytes = image->bytes;
    package->addresses = elf_file_load_section(program, elf_file_section(program, ".debug_addr"));
    package->index = elf_file_load_section(file, elf_file_section(file, ".debug_cu_index"));
    return package->index.data;
}

static bool append_part(struct dwarf_package *package, size_t part, struct elf_extent extent)
{
    const Elf64_Shdr *section = elf_file_section(&package->file, PARTS[part].name);
    struct blob *inflated = &package->inflated[part];
    if (!section)
        return false;
    if (section->sh_flags & SHF_COMPRESSED && !inflated->data)
        *inflated = elf_file_load_section(&package->file, section);
    uint64_t bytes = section->sh_flags & SHF_COMPRESSED ? inflated->bytes : section->sh_size;
    uint8_t *copy = extent.offset + extent.bytes <= MIN(bytes, UINT32_MAX) &&
                            extent.bytes <= ELF_MAX_PIECE_BYTES
                        ? blob_extend(&package->image, extent.bytes)
                        : NULL;
    if (copy && inflated->data)
        return memcpy(copy, inflated->data + extent.offset, extent.bytes);
    return copy &&
           elf_file_read(&package->file, section->sh_offset + extent.offset, copy, extent.bytes);
}

/* Without its skeleton, libdw counts a unit's ranges from 0 and not from `base`. So its addresses
 * are made to count from there too. Their number is not always stated, but each takes a byte to
 * refer to. */
static bool append_addresses(struct dwarf_package *package, uint64_t offset, uint64_t most,
                             uint64_t base)
{
    struct cursor addresses = cursor_at(blob_cursor(package->addresses), offset);
    size_t count = MIN(addresses.left / 8, most);
    uint8_t *copy = blob_extend(&package->image, count * 8);
    for (size_t i = 0; copy && i < count; i++)
        memcpy(copy + i * 8, &(uint64_t){cursor_u64(&addresses) - base}, 8);
    return copy;
}

static void close_unit(struct dwarf_package *package)
{
    dwarf_end(TAKE(package->dwarf));
    elf_end(TAKE(package->elf));
    package->image.bytes = package->shared_bytes;
}

bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, uint64_t id,
                        Dwarf_Die *unit, uint64_t *base)
{
    if (!package->sought && !open_package(package))
        blob_free(&package->index);
    package->sought = true;
    close_unit(package);
    struct elf_extent parts[LENGTH(PARTS)] = {0};
    uint64_t all_bytes = 0;
    if (!dwarf_package_look_up(blob_cursor(package->index), id, parts, &all_bytes))
        return false;

    struct section_table table = package->shared;
    struct blob *image = &package->image;
    uint64_t ranges = dwarf_file_number(skeleton, DW_AT_GNU_ranges_base);
    if (ranges < image->bytes - package->ranges_offset)
        section_image_add(&table, image, ".debug_ranges.dwo", package->ranges_offset + ranges);
    for (size_t i = 0; i < LENGTH(PARTS); i++) {
        if (!parts[i].bytes)
            continue;
        if (!append_part(package, i, parts[i]))
            return false;
        section_image_add(&table, image, PARTS[i].name, image->bytes - parts[i].bytes);
    }
    if (dwarf_lowpc(skeleton, base) != 0)
        *base = 0;
    uint64_t offset = image->bytes;
    if (!append_addresses(package,
                          dwarf_file_number(skeleton, DW_AT_addr_base)
                              ?: dwarf_file_number(skeleton, DW_AT_GNU_addr_base),
                          all_bytes, *base))
        return false;
    section_image_add(&table, image, ".debug_addr.dwo", offset);

    package->elf = section_image_open(&table, image);
    package->dwarf = dwarf_begin_elf(package->elf, DWARF_C_READ, NULL);
    Dwarf_CU *handle;
    return package->dwarf &&
           dwarf_get_units(package->dwarf, NULL, &handle, NULL, NULL, unit, NULL) == 0 &&
           unit->addr;
}

void dwarf_package_deinit(struct dwarf_package *package)
{
    close_unit(package);
    if (package->found)
        elf_file_close(&package->file);
    blob_free(&package->index);
    blob_free(&package->addresses);
    blob_free(&package->image);
    for (size_t i = 0; i < LENGTH(package->inflated); i++)
        blob_free(&package->inflated[i]);
}
