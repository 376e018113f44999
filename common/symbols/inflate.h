/* The compression formats found in ELF files. Each returns an empty blob for damaged input, and
 * for output beyond ELF_MAX_PIECE_BYTES. */
#pragma once

#include "common/symbols/elf_file.h"

/* An SHF_COMPRESSED section (zlib or zstd), or with `gnu_style` a .zdebug one. */
struct blob inflate_section(struct cursor stored, bool gnu_style);

struct blob inflate_xz(struct cursor stored);
