#include "daemon/recording/address_space.h"

#include <errno.h>
#include <string.h>

#include "common/abi/agent.h"

struct address_space *address_space_create(struct module_cache *cache)
{
    struct address_space *space = calloc(1, sizeof *space);
    if (space)
        *space = (struct address_space){.references = 1, .cache = cache};
    return space;
}

void address_space_release(struct address_space *space)
{
    if (!space || --space->references)
        return;
    ARRAY_EACH (mapping, &space->mappings)
        image_release(mapping->image);
    if (space->generated)
        jit_look(space->generated->jit); /* this may be the last chance */
    image_release(space->generated);
    ARRAY_FREE(&space->mappings);
    ARRAY_FREE(&space->regions);
    free(space);
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    for (size_t low = 0, high = space ? space->mappings.count : 0; low < high;) {
        struct mapping *middle = &space->mappings.items[(low + high) / 2];
        if (address < middle->start)
            high = (low + high) / 2;
        else if (address >= middle->end)
            low = (low + high) / 2 + 1;
        else
            return middle;
    }
    return NULL;
}

/* A file keeps its names when it is deleted or replaced under a running program. */
const struct mapping *address_space_find_file(const struct address_space *space,
                                              const struct maps_entry *entry)
{
    const struct mapping *old = address_space_find(space, entry->start);
    return old && old->image && old->image->identity.inode == entry->inode && entry->inode &&
                   old->start - old->offset == entry->start - entry->offset &&
                   !strncmp(old->image->path, entry->path, strlen(old->image->path))
               ? old
               : NULL;
}

/* Anonymous memory, or the shared kind that a runtime maps twice: to write, and to run. */
static bool holds_generated_code(const struct maps_entry *entry)
{
    if (!entry->inode)
        return strcmp(entry->path, "[vdso]") != 0 && strcmp(entry->path, "[vsyscall]") != 0;
    return strcmp(entry->path, "/dev/zero (deleted)") == 0 ||
           (strncmp(entry->path, "/memfd:", strlen("/memfd:")) == 0 &&
            strcmp(entry->path, "/memfd:" AGENT_MEMFD_NAME " (deleted)") != 0);
}

/* It is made in one piece, and then split. */
bool address_space_is_agent(const struct maps_entry *entry)
{
    uint64_t bytes = entry->end - entry->start;
    return !entry->inode && entry->access[1] != 'w' &&
           (bytes == AGENT_TEXT_BYTES || bytes == AGENT_BYTES);
}

static int add_agent(struct address_space *space, int dir, const struct maps_entry *entry)
{
    struct image *image =
        module_cache_get(space->cache, dir, &(struct maps_entry){.path = MODULE_CACHE_AGENT});
    if (!image)
        return -ENOMEM;
    return ARRAY_PUSH(&space->mappings,
                      (struct mapping){entry->start, entry->end, .bias = entry->start, image,
                                       .has_elf = image->module != NULL, .pinned = true,
                                       .used = image->requested});
}

int address_space_add(struct address_space *space, int dir, const struct maps_entry *entry,
                      const struct address_space *previous)
{
    /* A list that is read while it changes can repeat a range. */
    if (space->mappings.count &&
        entry->start < space->mappings.items[space->mappings.count - 1].end)
        return 0;
    if (ARRAY_RESERVE(&space->mappings, space->mappings.count + 1) < 0 ||
        ARRAY_RESERVE(&space->regions, space->mappings.count + 1) < 0)
        return -ENOMEM;
    if (address_space_is_agent(entry))
        return add_agent(space, dir, entry);
    struct mapping mapping = {.start = entry->start, .end = entry->end, .offset = entry->offset};
    const struct mapping *old = address_space_find(previous, entry->start);
    if (address_space_find_file(previous, entry)) {
        mapping.image = image_hold(old->image);
        mapping.used = old->used;
    } else if (entry->inode || !strcmp(entry->path, "[vdso]")) {
        mapping.image = module_cache_get(space->cache, dir, entry);
        if (!mapping.image)
            return -ENOMEM;
        mapping.used = old && old->image == mapping.image && old->used;
    }
    if (mapping.image) {
        mapping.has_elf = mapping.image->module && module_bias(mapping.image->module, entry->start,
                                                               entry->offset, &mapping.bias);
        if (!mapping.has_elf)
            mapping.bias = entry->start - entry->offset;
        mapping.pinned = !entry->inode;
    }
    mapping.generated = !mapping.has_elf && holds_generated_code(entry);
    return ARRAY_PUSH(&space->mappings, mapping);
}

static bool provides(const struct mapping *mapping, const char *needed)
{
    /* musl's loader is its libc, under another name. */
    return mapping->has_elf &&
           (!strcmp(module_soname(mapping->image->module), needed) ||
            !strcmp(basename(mapping->image->path), basename(needed)) ||
            (!strncmp(needed, "libc.", 5) && strstr(mapping->image->path, "musl")));
}

/* Pins an image and all that it needs. */
static void pin_closure(struct address_space *space, const struct image *executable)
{
    ARRAY(const struct image *) queue = {0};
    space->complete = ARRAY_PUSH(&queue, executable) == 0;
    ARRAY_EACH (mapping, &space->mappings)
        mapping->pinned |= mapping->image == executable;
    while (queue.count) {
        const struct image *image = queue.items[--queue.count];
        const char *needed;
        for (size_t i = 0; (needed = module_needed(image->module, i)); i++) {
            bool found = false;
            ARRAY_EACH (mapping, &space->mappings) {
                if (!provides(mapping, needed))
                    continue;
                found = mapping->pinned || ARRAY_PUSH(&queue, mapping->image) == 0;
                mapping->pinned = true;
            }
            space->complete &= found;
        }
    }
    ARRAY_FREE(&queue);
}

void address_space_seal(struct address_space *space, uint64_t entry_point)
{
    const struct mapping *executable = address_space_find(space, entry_point);
    if (executable && executable->has_elf)
        pin_closure(space, executable->image);
    space->awaits_rows = true;
    address_space_update(space);
}

void address_space_watch_generated(struct address_space *space, int dir, pid_t pid,
                                   const struct address_space *previous)
{
    space->generated = previous ? image_hold(previous->generated) : NULL;
    ARRAY_EACH (mapping, &space->mappings)
        if (!space->generated && mapping->generated)
            space->generated = module_cache_add_generated(space->cache, dir, pid);
    if (!space->generated)
        return;
    ARRAY_EACH (mapping, &space->mappings)
        if (mapping->image)
            jit_observe(space->generated->jit, mapping->image->path);
    jit_look(space->generated->jit);
}

bool address_space_equal(const struct address_space *a, const struct address_space *b)
{
    if (!a || !b || a->mappings.count != b->mappings.count)
        return false;
    for (size_t i = 0; i < a->mappings.count; i++) {
        const struct mapping *x = &a->mappings.items[i], *y = &b->mappings.items[i];
        if (x->start != y->start || x->end != y->end || !mapping_same(x, y))
            return false;
    }
    return true;
}

void address_space_use(struct address_space *space, struct mapping *mapping)
{
    if (mapping->used || !mapping->has_elf)
        return;
    mapping->used = space->awaits_rows = true;
    module_cache_request_rows(space->cache, mapping->image);
}

bool address_space_update(struct address_space *space)
{
    if (!space->awaits_rows)
        return false;
    size_t before = space->regions.count;
    space->regions.count = 0;
    space->awaits_rows = false;
    ARRAY_EACH (mapping, &space->mappings) {
        const struct unwind_table *table =
            mapping->used && mapping->has_elf ? module_rows(mapping->image->module) : NULL;
        if (table || !mapping->has_elf)
            space->regions.items[space->regions.count++] =
                (struct walk_region){mapping->start, mapping->end, mapping->bias, table};
        else
            space->awaits_rows |= mapping->used;
    }
    space->regions_version += space->regions.count != before;
    return space->regions.count != before;
}
