/* Finds the separate debug file of a build, and makes sure that it is the right one. */
#pragma once

#include "common/symbols/elf_file.h"
#include "common/symbols/name_cache.h"

#define DEBUG_FILE_SYSTEM_DIR "/usr/lib/debug"

struct debug_search {
    const char *path;     /* of the module, as its process knew it */
    const char *build_id; /* hex, or "" */
    const char *link;     /* the file that .gnu_debuglink names, or NULL */
    uint32_t link_crc;
    int root;                 /* the process's root, or SAFE_OPEN_OWN_ROOT */
    const char *const *dirs;  /* the user's, searched first; NULL-terminated, or NULL */
    struct name_cache *notes; /* told of each file that is damaged or of another build */
};

enum debug_origin {
    DEBUG_NOT_FOUND,
    DEBUG_FROM_SYSTEM, /* a distribution's debug package */
    DEBUG_FROM_USER,
};

/* Sets the search's `link`, which points into `storage`. */
void debug_search_follow_link(struct debug_search *search, const struct elf_file *file,
                              struct blob *storage);

/* Opens the first file that matches and has symbols or DWARF. */
enum debug_origin debug_file_find(const struct debug_search *search, struct elf_file *found);

/* Opens the program's .dwp file. Only its units tell which build it is of. */
bool debug_file_find_package(const struct debug_search *search, struct elf_file *found);

/* Takes `fd`. Whether it is such a file; `name` is for the note if not. */
bool debug_file_adopt(const struct debug_search *search, int fd, const char *name,
                      struct elf_file *found);

/* Opens the symbols that MiniDebugInfo embeds in a file. */
bool debug_file_open_embedded(const struct debug_search *search, const struct elf_file *file,
                              struct elf_file *found);

bool debug_file_has_dwarf(const struct elf_file *file);
