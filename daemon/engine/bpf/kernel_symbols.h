/* Names the kernel's frames as they are sampled, so that no kernel address reaches a profile. */
#pragma once

#include <stdio.h>

#include "common/profile/profile.h"

/* Zeroed when empty. It serves one profile. */
struct kernel_symbols {
    ARRAY(struct kernel_symbol {
        uint64_t address;
        uint32_t name;  /* an offset in `names` */
        uint32_t frame; /* PROFILE_NONE until it is first sampled */
    }) symbols;         /* sorted */
    ARRAY(char) names;
};

/* Slow. Reads the format of /proc/kallsyms. -EPERM if its addresses are hidden, or -ENOMEM. */
int kernel_symbols_read(struct kernel_symbols *table, FILE *stream);
void kernel_symbols_deinit(struct kernel_symbols *table);

/* The frame of the function that holds `address`; PROFILE_NONE when memory is short. */
uint32_t kernel_symbols_frame(struct kernel_symbols *table, struct profile *profile,
                              uint64_t address);
