#include "common/symbols/dwarf_file.h"

#include <limits.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/symbols/safe_open.h"
#include "common/symbols/section_image.h"

/* What names and lines need. */
static const char *const NEEDED[] = {".debug_info",     ".debug_abbrev", ".debug_line",
                                     ".debug_line_str", ".debug_str",    ".debug_str_offsets",
                                     ".debug_addr",     ".debug_ranges", ".debug_rnglists"};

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
static Elf *inflate_needed(const struct elf_file *file, struct blob *image)
{
    struct section_table table;
    if (!section_image_begin(&table, image, file))
        return NULL;
    for (size_t i = 0; i < LENGTH(NEEDED); i++) {
        const Elf64_Shdr *section = find_section(file, NEEDED[i]);
        uint64_t offset = image->bytes;
        if (!section)
            continue;
        if (!elf_file_append_section(file, section, image))
            return NULL;
        section_image_add(&table, image, NEEDED[i], offset);
    }
    return section_image_open(&table, image);
}

static const char *open_part(struct dwarf_part *part, const struct elf_file *file)
{
    if (file->image || is_compressed(file)) {
        part->elf = inflate_needed(file, &part->image);
        if (!part->elf)
            return "a compressed section is damaged, or larger than 1 GiB";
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
