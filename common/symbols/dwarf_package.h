/* A .dwp file: all the split units of a program. libdw reads none before 0.191, so each unit is
 * given to it as a .dwo file in memory, along with what the unit needs of the program's DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "common/symbols/debug_file.h"
#include "common/symbols/section_image.h"

#define DWARF_PACKAGE_PARTS 4 /* the sections that a unit has a part of, and that are read */

/* Set the first two members. The file is looked for when a unit is first asked for. */
struct dwarf_package {
    const struct debug_search *search;
    const struct elf_file *program; /* the file that has the skeleton units */

    bool sought, found;
    struct elf_file file;
    struct blob index, addresses;
    struct blob inflated[DWARF_PACKAGE_PARTS]; /* those that are compressed */
    struct blob image;                         /* what all units share, and then the present one */
    struct section_table shared;
    uint64_t ranges_offset, shared_bytes;
    Elf *elf;
    Dwarf *dwarf;
};

/* Finds a unit's parts in an index. Adds their sizes, and those of its others, to `*all_bytes`. */
bool dwarf_package_look_up(struct cursor index, uint64_t id, struct elf_extent *parts,
                           uint64_t *all_bytes);

/* The split unit of a skeleton, valid until the next call. Its addresses count from `*base`. */
bool dwarf_package_unit(struct dwarf_package *package, Dwarf_Die *skeleton, uint64_t id,
                        Dwarf_Die *unit, uint64_t *base);
void dwarf_package_deinit(struct dwarf_package *package);
