/* Puts an ELF file together in memory, from just the sections that libdw is to see. */
#pragma once

#include <libelf.h>

#include "common/symbols/elf_file.h"

#define SECTION_IMAGE_MAX_SECTIONS 12

/* What stands at the start of the file. */
struct section_table {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_IMAGE_MAX_SECTIONS];
    char names[SECTION_IMAGE_MAX_SECTIONS * 32];
};

/* Begins a file like `model` in an empty `image`, to which the caller then appends the contents. */
bool section_image_begin(struct section_table *table, struct blob *image,
                         const struct elf_file *model);
/* Makes a section of the image from `offset` to its present end. `name` is shorter than 32. */
void section_image_add(struct section_table *table, const struct blob *image, const char *name,
                       uint64_t offset);
/* The image must then stay as it is until elf_end. */
Elf *section_image_open(const struct section_table *table, struct blob *image);
