/* What ELF files, the kernel and C libraries agree on for x86-64. */
#pragma once

#include <elf.h>

#define MACHINE_NUMBER EM_X86_64
#define MACHINE_RELATIVE R_X86_64_RELATIVE
#define MACHINE_IRELATIVE R_X86_64_IRELATIVE
#define MACHINE_USER_SPACE_END (UINT64_C(1) << 47) /* for what does not ask to lie higher */
#define MACHINE_VDSO_CLOCK "__vdso_clock_gettime"
/* Where a thread's control block starts, from its thread pointer. */
#define MACHINE_CONTROL_BLOCK_OFFSET 0
