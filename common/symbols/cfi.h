/* A file's call frame information, .eh_frame and .debug_frame, as a sorted list of functions.
 *
 * Their instructions are in memory from cfi_init to cfi_release, and are read from the file one
 * function at a time after that. The file must outlive this. Const use is thread-safe. */
#pragma once

#include <sys/param.h>

#include "common/symbols/cfi_machine.h"
#include "common/symbols/elf_file.h"

#define CFI_MAX_CODE_BYTES ((uint64_t)1 << 30) /* code beyond it is left without unwind data */
#define CFI_COMMON_BITS 10

struct cfi_function {
    uint32_t start, bytes; /* `start` counts from the file's code_start */
    uint32_t program;      /* where its instructions are in their section */
    uint32_t program_bytes : 32 - CFI_COMMON_BITS, common : CFI_COMMON_BITS;
};

struct cfi_section {
    struct blob contents;
    uint64_t address, file_offset;
    bool compressed; /* then it stays in memory */
};

struct cfi {
    const struct elf_file *file;
    struct cfi_section sections[2];
    ARRAY(struct cfi_shared) commons;
    ARRAY(struct cfi_function) functions; /* sorted; they do not overlap */
};

/* How much of the file's code, from its code_start, can have unwind data. */
static inline uint64_t cfi_code_bytes(const struct elf_file *file)
{
    return MIN(file->code_end - file->code_start, CFI_MAX_CODE_BYTES);
}

/* Damaged entries are left out. 0 or -ENOMEM; call cfi_deinit in both cases. */
int cfi_init(struct cfi *cfi, const struct elf_file *file, bool with_debug_frame);
void cfi_release(struct cfi *cfi);
void cfi_deinit(struct cfi *cfi);

/* The function that holds `address`, or NULL. */
const struct cfi_function *cfi_find(const struct cfi *cfi, uint64_t address);

/* Starts `machine` on a function. If its instructions had to be read, they are put in `storage`,
 * which the caller frees when done with the rules. */
void cfi_start(const struct cfi *cfi, const struct cfi_function *function,
               struct cfi_machine *machine, struct blob *storage);

bool cfi_is_signal_frame(const struct cfi *cfi, const struct cfi_function *function);

size_t cfi_bytes(const struct cfi *cfi);

static inline uint64_t cfi_function_start(const struct cfi *cfi,
                                          const struct cfi_function *function)
{
    return cfi->file->code_start + function->start;
}
