/* A file's dynamic section, found through its program headers, as the loader finds it. */
#pragma once

#include "common/symbols/elf_file.h"

/* A table of Elf64_Sym, and its strings. */
struct elf_symbols {
    const struct elf_file *file;
    struct elf_extent entries, strings;
};

struct elf_dynamic {
    char *soname; /* or NULL */
    ARRAY(char *) needed;
    struct elf_symbols symbols;
    struct elf_extent relocations, plt_relocations; /* Elf64_Rela */
};

/* What is absent or damaged is left empty. 0 or -ENOMEM. */
int elf_dynamic_init(struct elf_dynamic *dynamic, const struct elf_file *file);
void elf_dynamic_deinit(struct elf_dynamic *dynamic);

/* Whether one of the NULL-terminated `names` is an undefined symbol. */
bool elf_dynamic_imports(const struct elf_dynamic *dynamic, const char *const *names);

/* The first section of `type`, SHT_SYMTAB or SHT_DYNSYM; empty if there is none. */
struct elf_symbols elf_symbols_of_section(const struct elf_file *file, uint32_t type);
