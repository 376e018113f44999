#include "common/symbols/known_code.h"

const struct known_code KNOWN_CODE[] = {
    /* mov $SYS_rt_sigreturn, %rax or %eax; syscall. The walker looks one byte before it. */
    {CODE("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), -1, 0, {.kind = ROW_SIGNAL}},
    {CODE("\xb8\x0f\0\0\0\x0f\x05"), -1, 0, {.kind = ROW_SIGNAL}},
    /* musl's clone: syscall; test %eax, %eax; jnz parent; xor %ebp, %ebp */
    {CODE("\x0f\x05\x85\xc0\x75\x0f\x31\xed"), 2, 0, {.kind = ROW_COMPLEX, .cfa_offset = 8}},
    /* glibc's clone and clone3: syscall; test %rax, %rax; jl error; jz child; ret */
    {CODE("\x0f\x05\x48\x85\xc0\x7c"), 0, 4, {.kind = ROW_COMPLEX, .cfa_offset = 8}},
    {0},
};

/* xor %rbp, %rbp; mov %rsp, %rdi; lea _DYNAMIC(%rip), %rsi */
const struct known_code MUSL_ENTRY = {CODE("\x48\x31\xed\x48\x89\xe7\x48\x8d\x35")};

void known_code_correct(struct cfi *cfi, uint64_t entry, const char *soname)
{
    (void)cfi, (void)entry, (void)soname; /* none is known to be wrong */
}

/* push %rbp; mov %rsp, %rbp */
const struct known_code FRAME_PROLOGUE = {CODE("\x55\x48\x89\xe5")};

bool known_code_is_filler(uint8_t byte)
{
    return byte == 0xcc; /* int3 */
}
