#include "daemon/target/maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* A number, and the one character that ends it. */
static uint64_t take_number(char **next, int base)
{
    uint64_t value = strtoull(*next, next, base);
    *next += **next != '\0';
    return value;
}

bool maps_next(char **cursor, struct maps_entry *entry)
{
    char *next = *cursor, *end = strchr(next, '\n');
    if (!end)
        return false;
    *end = '\0';
    *cursor = end + 1;
    *entry = (struct maps_entry){.start = take_number(&next, 16)};
    entry->end = take_number(&next, 16);
    size_t length = strnlen(next, 4);
    memcpy(entry->access, next, length);
    next += length;
    entry->offset = take_number(&next, 16);
    unsigned major = take_number(&next, 16), minor = take_number(&next, 16);
    entry->device = makedev(major, minor);
    entry->inode = take_number(&next, 10);
    entry->path = next + strspn(next, " ");
    return true;
}
