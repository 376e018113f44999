/* An ELF file's headers, and checked reads of its contents.
 *
 * Nothing is mapped and no content is kept, so a file that shrinks only makes reads fail, and a
 * large one costs memory only while a caller holds a piece. Read-only once open: thread-safe. */
#pragma once

#include <elf.h>

#include "common/base/array.h"
#include "common/base/error.h"
#include "common/symbols/blob.h"

#define ELF_BUILD_ID_BYTES 64
#define ELF_MAX_PIECE_BYTES ((uint64_t)1 << 30) /* of what is held in memory at once */

/* A part of a file. */
struct elf_extent {
    uint64_t offset, bytes;
};

struct elf_file {
    int fd;         /* -1 for an image in memory */
    uint8_t *image; /* or NULL */
    uint64_t bytes;
    int64_t modified_ns;
    Elf64_Ehdr header;
    ARRAY(Elf64_Phdr) segments;
    ARRAY(Elf64_Shdr) sections; /* may be empty */
    struct blob section_names;
    uint64_t code_start, code_end;             /* around all executable segments */
    char build_id[2 * ELF_BUILD_ID_BYTES + 1]; /* hex; "" if it has none */
};

/* Each takes `fd` or `image`, also on failure. `name` is for the message. */
int elf_file_open(struct elf_file *file, int fd, const char *name, struct error *error);
int elf_file_open_image(struct elf_file *file, struct blob image, const char *name,
                        struct error *error);
void elf_file_close(struct elf_file *file);

/* Whether the file was written to since it was opened, and now holds another build. */
bool elf_file_is_rewritten(const struct elf_file *file);

/* Each returns NULL if there is none. A section without contents counts as none. */
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, uint64_t address);
const char *elf_file_section_name(const struct elf_file *file, const Elf64_Shdr *section);

/* From `address` to the end of its segment; empty if the file holds no such address. */
struct elf_extent elf_file_extent_at(const struct elf_file *file, uint64_t address);

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *buffer, size_t bytes);
/* Reads up to `bytes` at an ELF address, and returns how many. */
size_t elf_file_read_at(const struct elf_file *file, uint64_t address, void *buffer, size_t bytes);
/* The string at `index` of a string table, to be freed; or NULL. */
char *elf_file_string(const struct elf_file *file, struct elf_extent table, uint64_t index);

/* Each returns an empty blob on failure. A compressed section is inflated; NULL is allowed. */
struct blob elf_file_load(const struct elf_file *file, struct elf_extent extent);
struct blob elf_file_load_section(const struct elf_file *file, const Elf64_Shdr *section);
/* The same, at the end of a blob, which may have grown on failure too. */
bool elf_file_append_section(const struct elf_file *file, const Elf64_Shdr *section,
                             struct blob *blob);

void elf_build_id_text(const uint8_t *id, size_t bytes, char *hex);

/* Goes through a table of fixed-size records with little memory. Set the first three members. */
struct elf_records {
    const struct elf_file *file;
    struct elf_extent extent;
    size_t record_bytes;
    struct cursor buffered;
    uint64_t buffer[3 * 1024];
};

/* The next record, or NULL. */
const void *elf_records_next(struct elf_records *records);

static inline struct elf_extent elf_section_extent(const Elf64_Shdr *section)
{
    return (struct elf_extent){section->sh_offset, section->sh_size};
}
