#include "common/symbols/elf_file.h"

#include <errno.h>
#include <libelf.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/symbols/inflate.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 65536
#define MAX_SECTION_NAMES_BYTES (1 << 20)
#define MAX_NOTE_BYTES 65536
#define MAX_STRING_BYTES 65536

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *buffer, size_t bytes)
{
    if (offset > file->bytes || bytes > file->bytes - offset)
        return false;
    if (file->image) {
        memcpy(buffer, file->image + offset, bytes);
        return true;
    }
    for (size_t done = 0; done < bytes;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            pread(file->fd, (char *)buffer + done, bytes - done, (off_t)(offset + done)));
        if (count <= 0)
            return false;
        done += count;
    }
    return true;
}

static bool append_extent(const struct elf_file *file, struct elf_extent extent, struct blob *blob)
{
    uint8_t *added = extent.bytes <= MIN(file->bytes, ELF_MAX_PIECE_BYTES)
                         ? blob_extend(blob, extent.bytes)
                         : NULL;
    return added && elf_file_read(file, extent.offset, added, extent.bytes);
}

struct blob elf_file_load(const struct elf_file *file, struct elf_extent extent)
{
    struct blob blob = {0};
    if (!append_extent(file, extent, &blob))
        blob_free(&blob);
    return blob;
}

bool elf_file_append_section(const struct elf_file *file, const Elf64_Shdr *section,
                             struct blob *blob)
{
    bool gnu_style = strncmp(elf_file_section_name(file, section), ".zdebug", 7) == 0;
    if (!gnu_style && !(section->sh_flags & SHF_COMPRESSED))
        return append_extent(file, elf_section_extent(section), blob);
    AUTO(blob_free) struct blob stored = elf_file_load(file, elf_section_extent(section));
    return inflate_section(blob_cursor(stored), gnu_style, blob);
}

struct blob elf_file_load_section(const struct elf_file *file, const Elf64_Shdr *section)
{
    struct blob blob = {0};
    if (section && !elf_file_append_section(file, section, &blob))
        blob_free(&blob);
    return blob;
}

char *elf_file_string(const struct elf_file *file, struct elf_extent table, uint64_t index)
{
    for (size_t wanted = 256; index < table.bytes && wanted <= MAX_STRING_BYTES; wanted *= 16) {
        struct elf_extent extent = {table.offset + index, MIN(wanted, table.bytes - index)};
        AUTO(blob_free) struct blob blob = elf_file_load(file, extent);
        struct cursor cursor = blob_cursor(blob);
        const char *text = cursor_string(&cursor);
        if (text)
            return strdup(text);
    }
    return NULL;
}

const void *elf_records_next(struct elf_records *records)
{
    if (!records->buffered.left) {
        size_t bytes = MIN(sizeof records->buffer, records->extent.bytes);
        bytes -= bytes % records->record_bytes;
        if (!elf_file_read(records->file, records->extent.offset, records->buffer, bytes))
            return NULL;
        records->extent.offset += bytes;
        records->extent.bytes -= bytes;
        records->buffered = cursor_over(records->buffer, bytes);
    }
    return cursor_take(&records->buffered, records->record_bytes);
}

struct elf_extent elf_file_extent_at(const struct elf_file *file, uint64_t address)
{
    ARRAY_EACH (segment, &file->segments) {
        uint64_t into = address - segment->p_vaddr, offset = segment->p_offset + into;
        if (segment->p_type == PT_LOAD && into < segment->p_filesz && offset < file->bytes)
            return (struct elf_extent){offset, MIN(segment->p_filesz - into, file->bytes - offset)};
    }
    return (struct elf_extent){0};
}

size_t elf_file_read_at(const struct elf_file *file, uint64_t address, void *buffer, size_t bytes)
{
    struct elf_extent extent = elf_file_extent_at(file, address);
    bytes = MIN(bytes, extent.bytes);
    return elf_file_read(file, extent.offset, buffer, bytes) ? bytes : 0;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    ARRAY_EACH (segment, &file->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const char *elf_file_section_name(const struct elf_file *file, const Elf64_Shdr *section)
{
    struct blob names = file->section_names;
    return section->sh_name < names.bytes ? (const char *)names.data + section->sh_name : "";
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    ARRAY_EACH (section, &file->sections)
        if (section->sh_type != SHT_NOBITS && section->sh_size &&
            strcmp(elf_file_section_name(file, section), name) == 0)
            return section;
    return NULL;
}

const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, uint64_t address)
{
    ARRAY_EACH (section, &file->sections)
        if (section->sh_flags & SHF_EXECINSTR && address - section->sh_addr < section->sh_size)
            return section;
    return NULL;
}

void elf_build_id_text(const uint8_t *id, size_t bytes, char *hex)
{
    for (size_t i = 0; i < bytes; i++)
        snprintf(hex + 2 * i, 3, "%02x", id[i]);
}

static bool read_build_id(const struct elf_file *file, struct elf_extent extent, uint64_t alignment,
                          char *hex)
{
    extent.bytes = MIN(extent.bytes, MAX_NOTE_BYTES);
    AUTO(blob_free) struct blob blob = elf_file_load(file, extent);
    uint64_t padding = alignment == 8 ? 7 : 3;
    for (struct cursor notes = blob_cursor(blob); notes.left;) {
        uint32_t owner_bytes = cursor_u32(&notes), id_bytes = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        const uint8_t *owner = cursor_take(&notes, owner_bytes);
        cursor_take(&notes, (notes.left - blob.bytes) & padding);
        const uint8_t *id = cursor_take(&notes, id_bytes);
        if (owner && id && type == NT_GNU_BUILD_ID && owner_bytes == 4 &&
            memcmp(owner, "GNU", 4) == 0 && id_bytes <= ELF_BUILD_ID_BYTES) {
            elf_build_id_text(id, id_bytes, hex);
            return true;
        }
        cursor_take(&notes, (notes.left - blob.bytes) & padding);
    }
    return false;
}

/* Sections come first, since the segments of a debug file need not match its contents. */
static void find_build_id(const struct elf_file *file, char *hex)
{
    const Elf64_Shdr *section = elf_file_section(file, ".note.gnu.build-id");
    if (section && read_build_id(file, elf_section_extent(section), section->sh_addralign, hex))
        return;
    ARRAY_EACH (segment, &file->segments)
        if (segment->p_type == PT_NOTE &&
            read_build_id(file, (struct elf_extent){segment->p_offset, segment->p_filesz},
                          segment->p_align, hex))
            return;
}

static int64_t modified_ns(const struct stat *status)
{
    return (int64_t)(status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec);
}

bool elf_file_is_rewritten(const struct elf_file *file)
{
    struct stat status;
    if (file->image || fstat(file->fd, &status) < 0)
        return false;
    if ((uint64_t)status.st_size != file->bytes)
        return true;
    if (modified_ns(&status) == file->modified_ns)
        return false;
    char build_id[sizeof file->build_id] = "";
    find_build_id(file, build_id);
    return !build_id[0] || strcmp(build_id, file->build_id) != 0;
}

static int copy_segments(struct elf_file *file, Elf *elf)
{
    size_t count;
    if (elf_getphdrnum(elf, &count) < 0 || count > MAX_SEGMENTS)
        return -ENOEXEC;
    const char *segments = (const char *)elf64_getphdr(elf); /* unaligned, in a bad image */
    for (size_t i = 0; segments && i < count; i++) {
        Elf64_Phdr segment;
        uint64_t end;
        memcpy(&segment, segments + i * sizeof segment, sizeof segment);
        if (ARRAY_PUSH(&file->segments, segment) < 0)
            return -ENOMEM;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
            __builtin_add_overflow(segment.p_vaddr, MIN(segment.p_filesz, file->bytes), &end))
            continue;
        if (!file->code_end || segment.p_vaddr < file->code_start)
            file->code_start = segment.p_vaddr;
        file->code_end = MAX(file->code_end, end);
    }
    return 0;
}

/* A program runs without section headers, so damaged ones are only left out. */
static int copy_sections(struct elf_file *file, Elf *elf)
{
    size_t count, names;
    if (elf_getshdrnum(elf, &count) < 0 || count > MAX_SECTIONS)
        return 0;
    for (size_t i = 0; i < count; i++) {
        const void *stored = elf64_getshdr(elf_getscn(elf, i));
        Elf64_Shdr section;
        if (!stored)
            break;
        memcpy(&section, stored, sizeof section);
        if (ARRAY_PUSH(&file->sections, section) < 0)
            return -ENOMEM;
    }
    if (elf_getshdrstrndx(elf, &names) < 0 || names >= file->sections.count)
        return 0;
    struct elf_extent extent = elf_section_extent(&file->sections.items[names]);
    extent.bytes = MIN(extent.bytes, MAX_SECTION_NAMES_BYTES);
    file->section_names = elf_file_load(file, extent);
    if (file->section_names.data)
        file->section_names.data[extent.bytes - 1] = '\0';
    return 0;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static int read_headers(struct elf_file *file, const char *name, struct error *error)
{
    const Elf64_Ehdr *header = &file->header;
    if (!elf_file_read(file, 0, &file->header, sizeof file->header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return error_set(error, -ENOEXEC, "%s is not an ELF file", name);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return error_set(error, -ENOEXEC, "%s is not a 64-bit little-endian ELF file", name);
    /* libelf allocates for every section at once, and a sparse file can claim millions. */
    Elf64_Shdr first;
    if (!header->e_shnum && header->e_shoff &&
        elf_file_read(file, header->e_shoff, &first, sizeof first) && first.sh_size > MAX_SECTIONS)
        return error_set(error, -ENOEXEC, "%s has more than %d sections", name, MAX_SECTIONS);

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    Elf *elf = file->image ? elf_memory((char *)file->image, file->bytes)
                           : elf_begin(file->fd, ELF_C_READ, NULL);
    int result = elf ? copy_segments(file, elf) : -ENOEXEC;
    if (result == 0)
        result = copy_sections(file, elf);
    elf_end(elf);
    if (result == -ENOEXEC)
        return error_set(error, result, "%s has damaged ELF headers", name);
    if (result < 0)
        return error_system(error, result, "cannot read %s", name);
    find_build_id(file, file->build_id);
    return 0;
}

int elf_file_open(struct elf_file *file, int fd, const char *name, struct error *error)
{
    *file = (struct elf_file){.fd = fd};
    struct stat status;
    int result;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        result = error_set(error, -ENOEXEC, "%s is not a regular file", name);
    } else {
        file->bytes = status.st_size;
        file->modified_ns = modified_ns(&status);
        result = read_headers(file, name, error);
    }
    if (result < 0)
        elf_file_close(file);
    return result;
}

int elf_file_open_image(struct elf_file *file, struct blob image, const char *name,
                        struct error *error)
{
    *file = (struct elf_file){.fd = -1, .image = image.data, .bytes = image.bytes};
    int result = read_headers(file, name, error);
    if (result < 0)
        elf_file_close(file);
    return result;
}

void elf_file_close(struct elf_file *file)
{
    cleanup_close(&file->fd);
    free(file->image);
    ARRAY_FREE(&file->segments);
    ARRAY_FREE(&file->sections);
    blob_free(&file->section_names);
    *file = (struct elf_file){.fd = -1};
}
