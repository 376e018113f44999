/* The sizes that a kernel's pages can have. What is mapped or protected apart from its neighbours
 * is laid out for the largest; what is known to be readable is counted in the smallest.
 * Also read by the assembler and the linker. */
#ifndef PAGES_H
#define PAGES_H

#include "common/abi/arch.h"
#include ARCH_HEADER(common/abi/pages)

#define PAGE_MIN_BYTES 4096
#define PAGE_ROUND_UP(bytes) (((bytes) + PAGE_MAX_BYTES - 1) / PAGE_MAX_BYTES * PAGE_MAX_BYTES)

#endif
