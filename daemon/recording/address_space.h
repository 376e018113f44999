/* The code that a process had mapped at one time. The list never changes: a new one replaces it,
 * and a sample that has to wait holds on to the one that it was taken in. Collector thread only. */
#pragma once

#include "common/base/array.h"
#include "common/unwind/walker.h"
#include "daemon/recording/module_cache.h"

struct mapping {
    uint64_t start, end, offset;
    uint64_t bias;        /* run-time address minus the address that a profile stores */
    struct image *image;  /* NULL for anonymous memory */
    bool has_elf;         /* else it is taken for generated code, with frame pointers */
    bool generated;       /* and a perf map or jitdump may name it */
    bool pinned;          /* loaded with the program, so never unloaded */
    bool used;            /* a stack has passed through it */
    uint64_t verified_ns; /* when it was last seen to be still there */
};

struct address_space {
    uint32_t references;
    struct module_cache *cache;
    ARRAY(struct mapping) mappings;    /* sorted */
    ARRAY(struct walk_region) regions; /* of generated code, and of used mappings with rows */
    struct image *generated;           /* stands for the generated mappings; may be NULL */
    uint32_t regions_version;
    bool awaits_rows;
    bool complete; /* every library that the program needs is there */
};

struct address_space *address_space_create(struct module_cache *cache);
bool address_space_is_agent(const struct maps_entry *entry);
/* Adds an executable mapping of the process in `dir`, in address order. `previous`, which may be
 * NULL, spares opening what it has already. 0 or -ENOMEM. */
int address_space_add(struct address_space *space, int dir, const struct maps_entry *entry,
                      const struct address_space *previous);
/* After the last addition. `entry_point` is in the program's executable. */
void address_space_seal(struct address_space *space, uint64_t entry_point);
/* After that: sets `generated`, if the process in `dir` has such code. */
void address_space_watch_generated(struct address_space *space, int dir, pid_t pid,
                                   const struct address_space *previous);
void address_space_release(struct address_space *space);

/* address_space_edit.c, for mappings that are known from events. `space` may be NULL. */
/* Whether the mapping would change nothing. */
bool address_space_has(const struct address_space *space, const struct maps_entry *entry);
/* A new list, in which `entry` replaces whatever it overlaps; NULL when memory is short. */
struct address_space *address_space_with(const struct address_space *space,
                                         struct module_cache *cache, int dir,
                                         const struct maps_entry *entry);

static inline struct address_space *address_space_hold(struct address_space *space)
{
    if (space)
        space->references++;
    return space;
}

bool address_space_equal(const struct address_space *a, const struct address_space *b);
struct mapping *address_space_find(const struct address_space *space, uint64_t address);
/* The mapping that has the entry's file at the entry's place, or NULL. */
const struct mapping *address_space_find_file(const struct address_space *space,
                                              const struct maps_entry *entry);

/* Asks for a mapping's rows. */
void address_space_use(struct address_space *space, struct mapping *mapping);
/* Adds to `regions` the rows that have been built since. Returns whether it changed. */
bool address_space_update(struct address_space *space);

static inline bool mapping_same(const struct mapping *a, const struct mapping *b)
{
    return a->image == b->image && a->bias == b->bias;
}
