#include "common/symbols/dwarf_file.h"

#include <limits.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/symbols/safe_open.h"

/* What names and lines need. */
static const char NEEDED[] = "\0.debug_info\0.debug_abbrev\0.debug_line\0.debug_line_str\0"
                             ".debug_str\0.debug_str_offsets\0.debug_addr\0.debug_ranges\0"
                             ".debug_rnglists";
#define NEEDED_COUNT 9

/* An ELF file in memory: these, and then the sections' contents. */
struct image_head {
    Elf64_Ehdr header;
    Elf64_Shdr sections[NEEDED_COUNT + 2];
    char names[sizeof NEEDED];
};

static const Elf64_Shdr *find_section(const struct elf_file *file, const char *name)
{
    char gnu_name[32];
    snprintf(gnu_name, sizeof gnu_name, ".z%s", name + 1);
    return elf_file_section(file, name) ?: elf_file_section(file, gnu_name);
}

static bool is_compressed(const struct elf_file *file)
{
    ARRAY_EACH (section, &file->sections)
        if (section->sh_flags & SHF_COMPRESSED ||
            strncmp(elf_file_section_name(file, section), ".zdebug", 7) == 0)
            return true;
    return false;
}

/* libdw would inflate every section, with zlib only, and more slowly. */
static struct blob inflate_needed(const struct elf_file *file)
{
    struct image_head head = {file->header};
    head.header.e_phoff = head.header.e_phnum = 0;
    head.header.e_shoff = offsetof(struct image_head, sections);
    head.header.e_shnum = 2;
    head.header.e_shstrndx = 1;
    head.sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                    .sh_offset = offsetof(struct image_head, names),
                                    .sh_size = sizeof NEEDED};
    memcpy(head.names, NEEDED, sizeof NEEDED);
    struct blob image = {0};
    bool whole = blob_extend(&image, sizeof head);
    for (const char *name = NEEDED + 1; name < NEEDED + sizeof NEEDED; name += strlen(name) + 1) {
        const Elf64_Shdr *section = find_section(file, name);
        if (!section)
            continue;
        uint64_t offset = image.bytes;
        whole = whole && elf_file_append_section(file, section, &image);
        head.sections[head.header.e_shnum++] = (Elf64_Shdr){.sh_name = name - NEEDED,
                                                            .sh_type = SHT_PROGBITS,
                                                            .sh_offset = offset,
                                                            .sh_size = image.bytes - offset};
    }
    if (whole)
        memcpy(image.data, &head, sizeof head);
    else
        blob_free(&image);
    return image;
}

static const char *open_part(struct dwarf_part *part, const struct elf_file *file)
{
    if (file->image || is_compressed(file)) {
        part->image = inflate_needed(file);
        if (!part->image.data)
            return "a compressed section is damaged, or larger than 1 GiB";
        part->elf = elf_memory((char *)part->image.data, part->image.bytes);
    } else {
        part->elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    }
    part->dwarf = dwarf_begin_elf(part->elf, DWARF_C_READ, NULL);
    return part->dwarf ? NULL : dwarf_errmsg(-1);
}

/* A relative name counts from the file that holds it. */
static bool open_named(const struct debug_search *search, const struct elf_file *from,
                       const char *name, struct elf_file *found)
{
    char link[32], own[PATH_MAX] = "", path[2 * PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", from->fd);
    if (name[0] != '/' && readlink(link, own, sizeof own - 1) < 0)
        return false;
    snprintf(path, sizeof path, "%.*s%s", (int)(basename(own) - own), own, name);
    int fd = safe_open(search->root, path);
    if (fd < 0)
        fd = safe_open(SAFE_OPEN_OWN_ROOT, path);
    return fd >= 0 && debug_file_adopt(search, fd, path, found);
}

/* Left to itself, libdw would take whatever file has the name, of any build. */
static const char *open_shared(struct dwarf_file *dwarf, const struct elf_file *file,
                               const struct debug_search *module)
{
    const Elf64_Shdr *section = elf_file_section(file, ".gnu_debugaltlink");
    if (!section)
        return NULL;
    AUTO(blob_free) struct blob link = elf_file_load_section(file, section);
    struct cursor cursor = blob_cursor(link);
    const char *name = cursor_string(&cursor);
    if (!name || !cursor.left || cursor.left > ELF_BUILD_ID_BYTES)
        return "its .gnu_debugaltlink section is damaged";
    char build_id[sizeof file->build_id];
    elf_build_id_text(cursor.next, cursor.left, build_id);
    struct debug_search search = {name, build_id, .root = module->root, .dirs = module->dirs,
                                  .notes = module->notes};
    struct elf_file shared;
    if (!open_named(&search, file, name, &shared) && !debug_file_find(&search, &shared))
        return "the file that its .gnu_debugaltlink section names is missing";
    const char *failure = open_part(&dwarf->shared, &shared);
    elf_file_close(&shared);
    if (!failure)
        dwarf_setalt(dwarf->main.dwarf, dwarf->shared.dwarf);
    return failure;
}

const char *dwarf_file_open(struct dwarf_file *dwarf, const struct elf_file *file,
                            const struct debug_search *search)
{
    *dwarf = (struct dwarf_file){0};
    return open_part(&dwarf->main, file) ?: open_shared(dwarf, file, search);
}

static void close_part(struct dwarf_part *part)
{
    dwarf_end(part->dwarf);
    elf_end(part->elf);
    blob_free(&part->image);
}

void dwarf_file_close(struct dwarf_file *dwarf)
{
    close_part(&dwarf->main);
    close_part(&dwarf->shared);
}
