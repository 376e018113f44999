/* Opens a file's DWARF with libdw, along with the file that dwz has made it share.
 *
 * libdw maps the file and opens split units by the paths in it, so this is for the naming process
 * alone (see resolver_process.h). */
#pragma once

#include <elfutils/libdw.h>

#include "common/symbols/debug_file.h"

struct dwarf_part {
    struct blob image; /* the inflated sections, if the file is compressed */
    Elf *elf;
    Dwarf *dwarf;
};

struct dwarf_file {
    struct dwarf_part main, shared;
};

/* NULL, or why it cannot be read. Call dwarf_file_close in both cases. */
const char *dwarf_file_open(struct dwarf_file *dwarf, const struct elf_file *file,
                            const struct debug_search *search);
void dwarf_file_close(struct dwarf_file *dwarf);

/* The value of an attribute that is a constant or an offset; 0 if there is none. */
static inline uint64_t dwarf_file_number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}
