/* Builds small ELF files in memory, for the tests and fuzz targets of common/symbols. */
#pragma once

#include <assert.h>
#include <dwarf.h>

#include "common/abi/registers.h"
#include "common/symbols/elf_file.h"
#include "common/symbols/module.h"
#include ARCH_HEADER(common/symbols/machine)
#include ARCH_HEADER(tests/unit/tiny_elf)

#define TINY_MAX_SECTIONS 8
/* Each section is a segment of its own. The first holds the entry point. */
#define TINY_ADDRESS(index) (UINT64_C(0x10000) * ((index) + 1))
#define TINY_TEXT TINY_ADDRESS(0)

#define BYTES(...)                                                                                 \
    ((struct cursor){(const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})})

typedef ARRAY(uint8_t) tiny_bytes;

/* .text and .plt are executable. A .symtab takes the section after it for its strings. */
struct tiny_section {
    const char *name;
    struct cursor contents;
};

static inline void tiny_append(tiny_bytes *out, const void *data, size_t bytes)
{
    if (ARRAY_RESERVE(out, out->count + bytes + 1) < 0 || !out->items)
        abort();
    if (bytes)
        memcpy(out->items + out->count, data, bytes);
    out->count += bytes;
}

static inline struct cursor tiny_cursor(const tiny_bytes *bytes)
{
    return cursor_over(bytes->items, bytes->count);
}

/* Appends to an .eh_frame the entries of one function, which starts with the usual rules. */
static inline void tiny_add_function(tiny_bytes *frame, uint64_t start, uint64_t bytes,
                                     struct cursor program, bool signal_frame)
{
    /* Version, augmentation, factors, return address column; and then the rules. */
    struct cursor head = signal_frame ? BYTES(1, 'z', 'S', 0, 1, 0x78, REGISTER_RETURN, 0)
                                      : BYTES(1, 'z', 0, 1, 0x78, REGISTER_RETURN, 0);
    struct cursor rules = BYTES(TINY_ENTRY_RULES);
    uint32_t common_bytes = 4 + head.left + rules.left;
    tiny_append(frame, (uint32_t[]){common_bytes, 0}, 8);
    tiny_append(frame, head.next, head.left);
    tiny_append(frame, rules.next, rules.left);
    tiny_append(frame, (uint32_t[]){21 + program.left, common_bytes + 8}, 8);
    tiny_append(frame, (uint64_t[]){start, bytes, 0}, 17);
    tiny_append(frame, program.next, program.left);
}

/* The file's bytes, to be freed. */
static inline struct blob tiny_elf(uint16_t type, const struct tiny_section *sections, size_t count)
{
    struct tiny_head {
        Elf64_Ehdr header;
        Elf64_Phdr segments[TINY_MAX_SECTIONS];
        Elf64_Shdr sections[TINY_MAX_SECTIONS + 2];
        char names[256];
    } head = {{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               type,
               MACHINE_NUMBER,
               EV_CURRENT,
               TINY_TEXT,
               offsetof(struct tiny_head, segments),
               offsetof(struct tiny_head, sections),
               0,
               sizeof(Elf64_Ehdr),
               sizeof(Elf64_Phdr),
               count,
               sizeof(Elf64_Shdr),
               count + 2,
               count + 1}};
    assert(count <= TINY_MAX_SECTIONS);
    tiny_bytes file = {0};
    tiny_append(&file, &head, sizeof head);
    size_t name = 1;
    for (size_t i = 0; i < count; i++) {
        const struct tiny_section *section = &sections[i];
        bool code = strcmp(section->name, ".text") == 0 || strcmp(section->name, ".plt") == 0;
        uint64_t address = TINY_ADDRESS(i), bytes = section->contents.left;
        head.segments[i] =
            (Elf64_Phdr){PT_LOAD, code ? PF_X : PF_R, file.count, address, address, bytes, bytes};
        head.sections[i + 1] =
            (Elf64_Shdr){name,
                         strcmp(section->name, ".symtab") == 0 ? SHT_SYMTAB : SHT_PROGBITS,
                         code ? SHF_EXECINSTR : 0,
                         address,
                         file.count,
                         bytes,
                         i + 2};
        name = stpcpy(head.names + name, section->name) + 1 - head.names;
        tiny_append(&file, section->contents.next, bytes);
    }
    head.sections[count + 1] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct tiny_head, names), .sh_size = name};
    memcpy(file.items, &head, sizeof head);
    return (struct blob){file.items, file.count};
}

/* With its rows loaded. */
static inline struct module *tiny_module(uint16_t type, const struct tiny_section *sections,
                                         size_t count)
{
    struct blob file = tiny_elf(type, sections, count);
    struct module *module;
    if (module_open_memory(file.data, file.bytes, "/lib/tiny.so", &module, NULL) < 0)
        abort();
    blob_free(&file);
    module_load_rows(module);
    return module;
}

/* A library of one function of 4 KiB. */
static inline struct module *tiny_function(struct cursor program, bool signal_frame)
{
    static const uint8_t code[4096];
    tiny_bytes frame = {0};
    tiny_add_function(&frame, TINY_TEXT, sizeof code, program, signal_frame);
    struct tiny_section sections[] = {{".text", cursor_over(code, sizeof code)},
                                      {".eh_frame", tiny_cursor(&frame)}};
    struct module *module = tiny_module(ET_DYN, sections, LENGTH(sections));
    ARRAY_FREE(&frame);
    return module;
}

/* Whether the row at that offset into the first section is of that kind, and has those offsets. */
static inline bool tiny_row_is(const struct module *module, int64_t offset, enum row_kind kind,
                               int32_t cfa_offset, int16_t fp_offset)
{
    struct unwind_row row = unwind_table_find(module_rows(module), TINY_TEXT + offset);
    return row.kind == kind && row.cfa_offset == cfa_offset && row.fp_offset == fp_offset;
}

static inline enum row_kind tiny_kind_of(struct cursor program)
{
    struct module *module = tiny_function(program, false);
    enum row_kind kind = unwind_table_find(module_rows(module), TINY_TEXT).kind;
    module_destroy(module);
    return kind;
}
