/* What the loader sees of a module: its segments, and the symbols that it defines for others. */
#pragma once

#include <elf.h>

#include "common/symbols/module.h"

struct module_export {
    const char *name;
    const Elf64_Sym *symbol;
    uint64_t entry_address; /* of `symbol` itself, as the ELF file counts addresses */
};

/* Its program headers; NULL past the last. */
const Elf64_Phdr *module_segment(const struct module *module, size_t index);

/* The export is valid only during the visit. */
void module_visit_exports(const struct module *module,
                          void (*visit)(void *context, const struct module_export *export),
                          void *context);
/* The first export of that name; zeroed if there is none. */
Elf64_Sym module_find_export(const struct module *module, const char *name);
