/* Derives an address space from another, one new mapping at a time. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/recording/address_space.h"

bool address_space_has(const struct address_space *space, const struct maps_entry *entry)
{
    /* Only generated code: a file may have been rewritten, and mapped where it was before. */
    const struct mapping *old = address_space_find(space, entry->start);
    return old && !old->image && !entry->inode && entry->end <= old->end &&
           strcmp(entry->path, "[vdso]") != 0;
}

/* Adds what `from` has between two addresses. */
static int copy_part(struct address_space *space, const struct address_space *from, uint64_t low,
                     uint64_t high)
{
    for (size_t i = 0; from && i < from->mappings.count; i++) {
        struct mapping part = from->mappings.items[i];
        part.start = MAX(part.start, low);
        part.end = MIN(part.end, high);
        part.offset += part.start - from->mappings.items[i].start;
        if (part.start >= part.end)
            continue;
        if (ARRAY_PUSH(&space->mappings, part) < 0)
            return -ENOMEM;
        image_hold(part.image);
    }
    return 0;
}

struct address_space *address_space_with(const struct address_space *space,
                                         struct module_cache *cache, int dir,
                                         const struct maps_entry *entry)
{
    struct address_space *next = address_space_create(cache);
    if (!next || copy_part(next, space, 0, entry->start) < 0 ||
        address_space_add(next, dir, entry, NULL) < 0 ||
        copy_part(next, space, entry->end, UINT64_MAX) < 0 ||
        ARRAY_RESERVE(&next->regions, next->mappings.count) < 0) {
        address_space_release(next);
        return NULL;
    }
    address_space_seal(next, 0);
    return next;
}
