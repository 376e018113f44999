/* Stacks of a workload's own making. */
#pragma once

#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define PAGE_BYTES ((size_t)getpagesize())

/* Writable memory between two pages that fault. */
static inline char *map_guarded(size_t bytes)
{
    char *start = mmap(NULL, bytes + 2 * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    CHECK(mprotect(start + PAGE_BYTES, bytes, PROT_READ | PROT_WRITE) == 0);
    return start + PAGE_BYTES;
}
