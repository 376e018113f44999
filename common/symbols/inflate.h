/* The compression formats found in ELF files. Each fails on damaged input, and on output beyond
 * ELF_MAX_PIECE_BYTES. */
#pragma once

#include "common/symbols/elf_file.h"

/* Appends an SHF_COMPRESSED section (zlib or zstd), or with `gnu_style` a .zdebug one. */
bool inflate_section(struct cursor stored, bool gnu_style, struct blob *output);

/* An empty blob on failure. */
struct blob inflate_xz(struct cursor stored);
