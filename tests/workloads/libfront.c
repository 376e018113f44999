/* An allocator in front of glibc's. Its symbols share their pages with its code. */
#include <stdlib.h>

void *glibc_malloc(size_t) __asm__("__libc_malloc");
void *glibc_realloc(void *, size_t) __asm__("__libc_realloc");
void glibc_free(void *) __asm__("__libc_free");

void *malloc(size_t bytes)
{
    return glibc_malloc(bytes);
}

void *realloc(void *block, size_t bytes)
{
    return glibc_realloc(block, bytes);
}

void free(void *block)
{
    glibc_free(block);
}
