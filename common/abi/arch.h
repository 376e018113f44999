/* Picks the headers of the architecture that is compiled for. No other file tests for one.
 *
 * `#include ARCH_HEADER(folder/name)` reads folder/name_x86_64.h or folder/name_aarch64.h, which
 * offer the same names. The Makefile picks sources by the same endings. */
#ifndef ARCH_H
#define ARCH_H

/* BPF programs are compiled for BPF, and told the architecture of their kernel. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86_64)
#define ARCH_HEADER(stem) ARCH_STRING(stem##_x86_64.h)
#elif defined(__aarch64__) || defined(__TARGET_ARCH_aarch64)
#define ARCH_HEADER(stem) ARCH_STRING(stem##_aarch64.h)
#else
#error "profd runs on x86-64 and aarch64"
#endif

#define ARCH_STRING(text) #text

#endif
