/* A second piece of stack that comes with a sample of a Go thread that uses C. */
#pragma once

#include <stdint.h>

struct other_stack {
    uint64_t address;
    uint64_t goroutine, goroutine_top; /* the thread's runtime.g, and the end of that one's stack */
    uint32_t offset, bytes;            /* of the copy, from the start of the first stack's */
};

#define GOROUTINE_TOP_OFFSET 8 /* in a runtime.g */
