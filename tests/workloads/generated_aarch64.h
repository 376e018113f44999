#pragma once

#include <sys/auxv.h>

#define CODE_MACHINE EM_AARCH64
/* Its page has its branches checked, so a thread may be stopped between one and its landing pad. */
#define CODE_PROTECTION (getauxval(AT_HWCAP2) & HWCAP2_BTI ? PROT_BTI : 0)

static const uint32_t CODE[] = {
    0xd503245f, /* bti c */
    0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
    0x910003fd, /* mov x29, sp */
    0x10000021, /* adr x1, 1f */
    0xd503249f, /* 1: bti j */
    0xf1000400, /* subs x0, x0, #1 */
    0x54000040, /* b.eq 2f */
    0xd61f0020, /* br x1 */
    0xa8c17bfd, /* 2: ldp x29, x30, [sp], #16 */
    0xd65f03c0, /* ret */
};
