#include "common/symbols/section_image.h"

#include <assert.h>

enum {
    NAMES_SECTION = 1
};

bool section_image_begin(struct section_table *table, struct blob *image,
                         const struct elf_file *model)
{
    *table = (struct section_table){model->header};
    table->header.e_phoff = table->header.e_phnum = 0;
    table->header.e_shoff = offsetof(struct section_table, sections);
    table->header.e_shnum = NAMES_SECTION + 1;
    table->header.e_shstrndx = NAMES_SECTION;
    table->sections[NAMES_SECTION] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct section_table, names), .sh_size = 1};
    return blob_extend(image, sizeof *table);
}

void section_image_add(struct section_table *table, const struct blob *image, const char *name,
                       uint64_t offset)
{
    Elf64_Shdr *names = &table->sections[NAMES_SECTION];
    size_t name_bytes = strlen(name) + 1;
    assert(table->header.e_shnum < LENGTH(table->sections) &&
           names->sh_size + name_bytes <= sizeof table->names);
    table->sections[table->header.e_shnum++] = (Elf64_Shdr){.sh_name = names->sh_size,
                                                            .sh_type = SHT_PROGBITS,
                                                            .sh_offset = offset,
                                                            .sh_size = image->bytes - offset};
    memcpy(table->names + names->sh_size, name, name_bytes);
    names->sh_size += name_bytes;
}

Elf *section_image_open(const struct section_table *table, struct blob *image)
{
    memcpy(image->data, table, sizeof *table);
    return elf_memory((char *)image->data, image->bytes);
}
