#include "common/symbols/debug_file.h"

#include <errno.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/symbols/elf_dynamic.h"
#include "common/symbols/inflate.h"
#include "common/symbols/safe_open.h"

/* A search in one root. */
struct attempt {
    const struct debug_search *search;
    int root;
    struct elf_file *found;
};

void debug_search_follow_link(struct debug_search *search, const struct elf_file *file,
                              struct blob *storage)
{
    *storage = elf_file_load_section(file, elf_file_section(file, ".gnu_debuglink"));
    struct cursor cursor = blob_cursor(*storage);
    const char *link = cursor_string(&cursor);
    cursor_take(&cursor, (cursor.left - storage->bytes) % 4);
    search->link_crc = cursor_u32(&cursor);
    search->link = link && *link && !cursor.failed && !strchr(link, '/') ? link : NULL;
}

bool debug_file_has_dwarf(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

static uint32_t checksum(const struct elf_file *file)
{
    uint32_t crc = 0;
    uint8_t buffer[65536];
    for (uint64_t offset = 0; offset < file->bytes; offset += sizeof buffer) {
        size_t bytes = MIN(sizeof buffer, file->bytes - offset);
        if (!elf_file_read(file, offset, buffer, bytes))
            break;
        crc = libdeflate_crc32(crc, buffer, bytes);
    }
    return crc;
}

static bool is_cut_short(const struct elf_file *file)
{
    ARRAY_EACH (section, &file->sections)
        if (section->sh_type != SHT_NOBITS && (section->sh_offset > file->bytes ||
                                               section->sh_size > file->bytes - section->sh_offset))
            return true;
    return !file->sections.count;
}

/* Why the file cannot serve, or NULL. The checksum also shows damage, which a build id does not. */
static const char *objection(const struct debug_search *search, const struct elf_file *file,
                             bool by_link)
{
    if (is_cut_short(file))
        return "it is cut short or damaged";
    if (*search->build_id && strcmp(search->build_id, file->build_id) != 0)
        return "it is of another build";
    if (by_link && checksum(file) != search->link_crc)
        return "its checksum is wrong, so it is damaged or of another build";
    return NULL;
}

static void note_ignored(const struct debug_search *search, const char *name, const char *reason)
{
    name_cache_add_note(search->notes, "The debug file %s was ignored for %s: %s.", name,
                        basename(search->path), reason);
}

static bool adopt(const struct debug_search *search, int fd, const char *name, bool by_link,
                  struct elf_file *found)
{
    struct error error;
    const char *reason = elf_file_open(found, fd, "it", &error) < 0
                             ? error.message
                             : objection(search, found, by_link);
    if (reason)
        note_ignored(search, name, reason);
    else if (debug_file_has_dwarf(found) || elf_file_section(found, ".debug_str") ||
             elf_file_section(found, ".debug_cu_index") ||
             elf_symbols_of_section(found, SHT_SYMTAB).entries.bytes)
        return true;
    elf_file_close(found);
    return false;
}

bool debug_file_adopt(const struct debug_search *search, int fd, const char *name,
                      struct elf_file *found)
{
    return adopt(search, fd, name, false, found);
}

__attribute__((format(printf, 3, 4))) static bool try_path(const struct attempt *attempt,
                                                           bool by_link, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    /* A link may repeat the name of the stripped file itself. */
    if (length >= (int)sizeof path || (by_link && strcmp(path, attempt->search->path) == 0))
        return false;
    int fd = safe_open(attempt->root, path);
    if (fd == -EACCES)
        note_ignored(attempt->search, path, "permission to read it is denied");
    return fd >= 0 && adopt(attempt->search, fd, path, by_link, attempt->found);
}

static int folder_bytes(const char *path)
{
    return (int)(basename(path) - path);
}

/* The layout of /usr/lib/debug. */
static bool try_tree(const struct attempt *attempt, const char *dir)
{
    const struct debug_search *search = attempt->search;
    const char *id = search->build_id;
    return (*id && try_path(attempt, false, "%s/.build-id/%.2s/%s.debug", dir, id, id + 2)) ||
           (search->link && try_path(attempt, true, "%s%.*s%s", dir, folder_bytes(search->path),
                                     search->path, search->link));
}

/* Also a debuginfod cache, or simply a folder of debug files or unstripped programs. */
static bool try_user_dir(const struct attempt *attempt, const char *dir)
{
    const struct debug_search *search = attempt->search;
    const char *name = basename(search->path);
    if (try_tree(attempt, dir) ||
        (search->link && try_path(attempt, true, "%s/%s", dir, search->link)))
        return true;
    bool linked = search->link && strncmp(search->link, name, strlen(name)) == 0 &&
                  strcmp(search->link + strlen(name), ".debug") == 0;
    return *search->build_id &&
           (try_path(attempt, false, "%s/%s/debuginfo", dir, search->build_id) ||
            (!linked && try_path(attempt, false, "%s/%s.debug", dir, name)) ||
            try_path(attempt, false, "%s/%s", dir, name));
}

static bool try_beside(const struct attempt *attempt)
{
    const struct debug_search *search = attempt->search;
    int folder = folder_bytes(search->path);
    return search->link && folder &&
           (try_path(attempt, true, "%.*s%s", folder, search->path, search->link) ||
            try_path(attempt, true, "%.*s.debug/%s", folder, search->path, search->link));
}

enum debug_origin debug_file_find(const struct debug_search *search, struct elf_file *found)
{
    struct attempt ours = {search, SAFE_OPEN_OWN_ROOT, found},
                   theirs = {search, search->root, found};
    for (const char *const *dir = search->dirs; dir && *dir; dir++)
        if (try_user_dir(&ours, *dir))
            return DEBUG_FROM_USER;
    if (try_tree(&theirs, DEBUG_FILE_SYSTEM_DIR) ||
        (theirs.root != ours.root && try_tree(&ours, DEBUG_FILE_SYSTEM_DIR)))
        return DEBUG_FROM_SYSTEM;
    return try_beside(&theirs) || (theirs.root != ours.root && try_beside(&ours)) ? DEBUG_FROM_USER
                                                                                  : DEBUG_NOT_FOUND;
}

bool debug_file_find_package(const struct debug_search *search, struct elf_file *found)
{
    struct debug_search any_build = *search;
    any_build.build_id = "";
    struct attempt ours = {&any_build, SAFE_OPEN_OWN_ROOT, found},
                   theirs = {&any_build, search->root, found};
    for (const char *const *dir = search->dirs; dir && *dir; dir++)
        if (try_path(&ours, false, "%s/%s.dwp", *dir, basename(search->path)))
            return true;
    return try_path(&theirs, false, "%s.dwp", search->path) ||
           (theirs.root != ours.root && try_path(&ours, false, "%s.dwp", search->path));
}

bool debug_file_open_embedded(const struct debug_search *search, const struct elf_file *file,
                              struct elf_file *found)
{
    const Elf64_Shdr *section = elf_file_section(file, ".gnu_debugdata");
    if (!section)
        return false;
    AUTO(blob_free) struct blob stored = elf_file_load_section(file, section);
    struct blob image = inflate_xz(blob_cursor(stored));
    if (image.data && elf_file_open_image(found, image, "it", NULL) == 0)
        return true;
    note_ignored(search, "in its .gnu_debugdata section", "it is damaged");
    return false;
}
