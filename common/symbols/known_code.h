/* Code of C libraries and of the kernel that is known by its bytes. */
#pragma once

#include "common/symbols/cfi.h"
#include "common/symbols/span.h"

#define KNOWN_CODE_MAX_BYTES 16
#define CODE(text) text, sizeof(text) - 1

/* Its row holds from `from`, counted from its first byte, to its end and `beyond` more. One that
 * goes beyond its end counts only right after a function's unwind data. */
struct known_code {
    const char *code;
    size_t bytes;
    int from, beyond;
    struct unwind_row row;
};

/* Ends with one of no bytes. The first is the usual signal trampoline. */
extern const struct known_code KNOWN_CODE[];
/* The entry point of musl's loader, and of its programs. */
extern const struct known_code MUSL_ENTRY;

/* Cuts off unwind data where it is known to be wrong. `entry` is the file's entry point, or 0. */
void known_code_correct(struct cfi *cfi, uint64_t entry, const char *soname);

/* What a function that keeps a frame pointer has at or near its start. */
extern const struct known_code FRAME_PROLOGUE;
/* Whether that is the byte which linkers put between functions. */
bool known_code_is_filler(uint8_t byte);
