#include "daemon/recording/memory_image.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "daemon/target/procfs.h"

#define MAX_IMAGE_BYTES (256 << 20)
#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_ENTRIES 256
#define TABLE_SLACK_BYTES (64 << 10)

struct rebuild {
    struct module_filler filler;
    int memory, copy;
    uint64_t start, bias;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
};

static const Elf64_Phdr *end_of_segments(const struct rebuild *rebuild)
{
    return rebuild->segments + rebuild->header.e_phnum;
}

static bool put(const struct rebuild *rebuild, uint64_t offset, const void *buffer, size_t bytes)
{
    return offset < MAX_IMAGE_BYTES &&
           pwrite(rebuild->copy, buffer, bytes, (off_t)offset) == (ssize_t)bytes;
}

/* The last mapping of the file's first page, up to `entry`; or 0. */
static uint64_t find_header(int dir, const struct maps_entry *entry)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    uint64_t header = 0;
    struct maps_entry other;
    if (procfs_read(dir, "maps", &text) < 0)
        return 0;
    for (char *cursor = text.items; maps_next(&cursor, &other) && other.start <= entry->start;)
        /* lld maps that page once more at the start of a small file's code. */
        if (other.inode == entry->inode && other.device == entry->device && !other.offset &&
            (!header || other.start != entry->start))
            header = other.start;
    return header;
}

/* Writable data says nothing of the code, and is the process's own business. */
static bool is_wanted(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && !(segment->p_flags & PF_W);
}

/* Copies what the segments have between two of the file's addresses. */
static bool copy_range(const struct rebuild *rebuild, uint64_t low, uint64_t high)
{
    char buffer[65536];
    for (const Elf64_Phdr *segment = rebuild->segments; segment < end_of_segments(rebuild);
         segment++) {
        uint64_t end = is_wanted(segment) ? MIN(high, segment->p_vaddr + segment->p_filesz) : 0;
        for (uint64_t at = MAX(low, segment->p_vaddr), bytes; at < end; at += bytes) {
            bytes = MIN(sizeof buffer, end - at);
            if (!procfs_peek(rebuild->memory, rebuild->bias + at, buffer, bytes) ||
                !put(rebuild, segment->p_offset + (at - segment->p_vaddr), buffer, bytes))
                return false;
        }
    }
    return true;
}

/* The section, to whose addresses glibc has added the bias, and the tables of symbols. Linkers put
 * those side by side, and none but the names has a stated size. */
static bool copy_dynamic(const struct rebuild *rebuild, const Elf64_Phdr *segment)
{
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
    size_t count = MIN(segment->p_filesz / sizeof *entries, LENGTH(entries));
    if (!procfs_peek(rebuild->memory, rebuild->bias + segment->p_vaddr, entries,
                     count * sizeof *entries))
        return false;
    uint64_t first = UINT64_MAX, last = 0, name_bytes = 0;
    for (Elf64_Dyn *entry = entries; entry < entries + count; entry++) {
        if (entry->d_un.d_ptr >= rebuild->bias)
            entry->d_un.d_ptr -= rebuild->bias;
        if (entry->d_tag == DT_STRSZ)
            name_bytes = entry->d_un.d_val;
        if (entry->d_tag == DT_HASH || entry->d_tag == DT_GNU_HASH || entry->d_tag == DT_SYMTAB ||
            entry->d_tag == DT_STRTAB) {
            first = MIN(first, entry->d_un.d_ptr);
            last = MAX(last, entry->d_un.d_ptr);
        }
    }
    return copy_range(rebuild, first, last + name_bytes + TABLE_SLACK_BYTES) &&
           put(rebuild, segment->p_offset, entries, count * sizeof *entries);
}

static bool put_headers(const struct rebuild *rebuild)
{
    Elf64_Ehdr header = rebuild->header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return put(rebuild, header.e_phoff, rebuild->segments, header.e_phnum * sizeof(Elf64_Phdr)) &&
           put(rebuild, 0, &header, sizeof header);
}

static bool read_headers(struct rebuild *rebuild)
{
    Elf64_Ehdr *header = &rebuild->header;
    return procfs_peek(rebuild->memory, rebuild->start, header, sizeof *header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_phnum <= MAX_SEGMENTS &&
           procfs_peek(rebuild->memory, rebuild->start + header->e_phoff, rebuild->segments,
                       header->e_phnum * sizeof(Elf64_Phdr));
}

/* Sets the bias, and gives the copy its final size. */
static bool lay_out(struct rebuild *rebuild)
{
    uint64_t bytes_left = MAX_IMAGE_BYTES, end = 0;
    bool first = true;
    for (const Elf64_Phdr *segment = rebuild->segments; segment < end_of_segments(rebuild);
         segment++) {
        if (segment->p_type == PT_LOAD && first)
            rebuild->bias = rebuild->start - (segment->p_vaddr - segment->p_offset);
        first &= segment->p_type != PT_LOAD;
        if (!is_wanted(segment))
            continue;
        if (segment->p_filesz > bytes_left || segment->p_offset >= MAX_IMAGE_BYTES)
            return false;
        bytes_left -= segment->p_filesz;
        end = MAX(end, segment->p_offset + segment->p_filesz);
    }
    return ftruncate(rebuild->copy, (off_t)end) == 0;
}

/* What opening a module reads. */
static bool copy_outline(const struct rebuild *rebuild)
{
    bool whole = true, has_dynamic = false;
    for (const Elf64_Phdr *segment = rebuild->segments; segment < end_of_segments(rebuild);
         segment++) {
        if (segment->p_type == PT_NOTE)
            whole =
                whole && copy_range(rebuild, segment->p_vaddr,
                                    segment->p_vaddr + MIN(segment->p_filesz, TABLE_SLACK_BYTES));
        if (segment->p_type == PT_DYNAMIC && !has_dynamic)
            whole = whole && copy_dynamic(rebuild, segment);
        has_dynamic |= segment->p_type == PT_DYNAMIC;
    }
    return whole && put_headers(rebuild);
}

/* If the process has ended meanwhile, the outline still gives names. If it has put another library
 * in this one's place, nothing of the copy can be trusted. */
static void copy_rest(const struct rebuild *rebuild)
{
    struct stat before;
    if (fstat(rebuild->copy, &before) < 0)
        return;
    copy_range(rebuild, 0, UINT64_MAX);
    struct rebuild now = *rebuild;
    if (read_headers(&now) && memcmp(now.segments, rebuild->segments, sizeof now.segments) != 0) {
        (void)!ftruncate(rebuild->copy, 0);
        return;
    }

    put_headers(rebuild); /* they differ from those in memory */
    futimens(rebuild->copy, (struct timespec[]){before.st_atim, before.st_mtim});
}

static void finish(struct module_filler *filler, bool wanted)
{
    struct rebuild *rebuild = (struct rebuild *)filler;
    if (wanted)
        copy_rest(rebuild);
    cleanup_close(&rebuild->memory);
    cleanup_close(&rebuild->copy);
    free(rebuild);
}

int memory_image_open(int dir, const struct maps_entry *entry, struct module **module)
{
    struct rebuild *rebuild = malloc(sizeof *rebuild);
    if (!rebuild)
        return -ENOMEM;
    *rebuild = (struct rebuild){{finish},
                                openat(dir, "mem", O_RDONLY | O_CLOEXEC),
                                memfd_create("profd-image", MFD_CLOEXEC),
                                find_header(dir, entry)};
    int fd = read_headers(rebuild) && lay_out(rebuild) && copy_outline(rebuild)
                 ? fcntl(rebuild->copy, F_DUPFD_CLOEXEC, 0)
                 : -1;
    int result = fd < 0 ? -ENOEXEC : module_open(fd, entry->path, module, NULL);
    if (result == 0)
        module_set_filler(*module, &rebuild->filler);
    else
        finish(&rebuild->filler, false);
    return result;
}
