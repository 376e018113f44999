#include "common/symbols/known_code.h"

#include "common/base/cleanup.h"
#include "common/symbols/instruction.h"

#define SVC "\x01\0\0\xd4"
#define AFTER_GLIBC_CLONE SVC "\x1f\0\0\xf1" /* cmp x0, #0 */
#define CLONE_MAX_BYTES 128

const struct known_code KNOWN_CODE[] = {
    /* mov x8, #SYS_rt_sigreturn; svc. The walker looks one byte before it. */
    {CODE("\x68\x11\x80\xd2" SVC), -1, 0, {.kind = ROW_SIGNAL}},
    /* musl's clone: svc; cbz x0, child; ret. The child: ldp x1, x0, [sp], #16; blr x1 */
    {CODE(SVC "\x40\0\0\xb4\xc0\x03\x5f\xd6"), 4, 0, {.kind = ROW_COMPLEX}},
    {CODE("\xe1\x03\xc1\xa8\x20\0\x3f\xd6"), 0, 0, {.kind = ROW_ROOT}},
    /* glibc's clone and clone3 go on: b.eq child; b.lt error; ret; error: b */
    {CODE(AFTER_GLIBC_CLONE), 0, 16, {.kind = ROW_COMPLEX}},
    {0},
};

/* mov x29, #0; mov x30, #0; mov x0, sp */
const struct known_code MUSL_ENTRY = {CODE("\x1d\0\x80\xd2\x1e\0\x80\xd2\xe0\x03\0\x91")};

/* glibc's entry points say that they are roots only from their second instruction on. */
static void correct_entry(const struct cfi *cfi, struct cfi_function *function)
{
    struct cfi_machine machine;
    AUTO(blob_free) struct blob storage = {0};
    cfi_start(cfi, function, &machine, &storage);
    while (machine.to <= 4)
        if (!cfi_machine_next(&machine))
            return;
    if (machine.rules.registers[REGISTER_RETURN].kind == CFI_UNDEFINED)
        function->bytes = 0;
}

/* The data of glibc's clone gives a new thread its parent's caller. */
static void correct_clone(struct code_reader *code, uint64_t start, struct cfi_function *function)
{
    static const char pattern[] = AFTER_GLIBC_CLONE;
    struct cursor bytes = code_at(code, start, function->bytes);
    const uint8_t *call = bytes.left >= function->bytes
                              ? memmem(bytes.next, function->bytes, pattern, sizeof pattern - 1)
                              : NULL;
    uint32_t before = 0;
    if (call && call - bytes.next >= 4)
        memcpy(&before, call - 4, sizeof before);
    if (before == 0xd2801b88 || before == 0xd2803668) /* mov x8, #SYS_clone or #SYS_clone3 */
        function->bytes = call - bytes.next;
}

void known_code_correct(struct cfi *cfi, uint64_t entry, const char *soname)
{
    struct code_reader code = {cfi->file};
    bool holds_libc = soname ? strncmp(soname, "libc.so", 7) == 0
                             : entry && !elf_file_segment(cfi->file, PT_INTERP);
    ARRAY_EACH (function, &cfi->functions) {
        uint64_t start = cfi_function_start(cfi, function);
        if (start == entry)
            correct_entry(cfi, function);
        else if (holds_libc && function->bytes <= CLONE_MAX_BYTES)
            correct_clone(&code, start, function);
    }
}

/* mov x29, sp */
const struct known_code FRAME_PROLOGUE = {CODE("\xfd\x03\x00\x91")};

bool known_code_is_filler(uint8_t byte)
{
    (void)byte; /* no single one tells */
    return false;
}
