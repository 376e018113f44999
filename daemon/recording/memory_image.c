#include "daemon/recording/memory_image.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "daemon/target/procfs.h"

#define MAX_IMAGE_BYTES (256 << 20)
#define MAX_SEGMENTS 64
#define MAX_DYNAMIC_ENTRIES 256

struct rebuild {
    int memory, copy;
    uint64_t bias, bytes_left;
};

static bool peek(const struct rebuild *rebuild, uint64_t address, void *buffer, size_t bytes)
{
    return pread(rebuild->memory, buffer, bytes, (off_t)address) == (ssize_t)bytes;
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

static bool copy_segment(struct rebuild *rebuild, const Elf64_Phdr *segment)
{
    char buffer[65536];
    if (segment->p_filesz > rebuild->bytes_left)
        return false;
    rebuild->bytes_left -= segment->p_filesz;
    for (uint64_t done = 0; done < segment->p_filesz; done += sizeof buffer) {
        size_t bytes = MIN(sizeof buffer, segment->p_filesz - done);
        if (!peek(rebuild, rebuild->bias + segment->p_vaddr + done, buffer, bytes) ||
            !put(rebuild, segment->p_offset + done, buffer, bytes))
            return false;
    }
    return true;
}

/* glibc has added the bias to the addresses in it. */
static bool copy_dynamic(const struct rebuild *rebuild, const Elf64_Phdr *segment)
{
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
    size_t count = MIN(segment->p_filesz / sizeof *entries, LENGTH(entries));
    if (!peek(rebuild, rebuild->bias + segment->p_vaddr, entries, count * sizeof *entries))
        return false;
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_un.d_ptr >= rebuild->bias)
            entries[i].d_un.d_ptr -= rebuild->bias;
    return put(rebuild, segment->p_offset, entries, count * sizeof *entries);
}

int memory_image_create(int dir, const struct maps_entry *entry)
{
    AUTO_CLOSE int memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int copy = memfd_create("profd-image", MFD_CLOEXEC);
    struct rebuild rebuild = {memory, copy, .bytes_left = MAX_IMAGE_BYTES};
    uint64_t start = find_header(dir, entry);
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!peek(&rebuild, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS ||
        !peek(&rebuild, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return -ENOEXEC;

    bool whole = true, first = true;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (first)
            rebuild.bias = start - (segment->p_vaddr - segment->p_offset);
        first = false;
        /* Writable data says nothing of the code, and is the process's own business. */
        whole = whole && (segment->p_flags & PF_W || copy_segment(&rebuild, segment));
    }
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++)
        whole = whole && (segment->p_type != PT_DYNAMIC || copy_dynamic(&rebuild, segment));
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return whole && put(&rebuild, 0, &header, sizeof header) ? take_fd(&copy) : -EIO;
}
