/* The files that targets run, each opened once, and the thread that builds their unwind rows.
 * All calls but image_release come from the collector thread. */
#pragma once

#include <stdatomic.h>

#include "common/symbols/module.h"
#include "daemon/recording/jit.h"
#include "daemon/target/maps.h"

#define MODULE_CACHE_AGENT "[profd]" /* as a path, it stands for the agent's code */

struct module_cache;

/* A mapped file, the vDSO, or all the code that one process generates. */
struct image {
    struct module *module; /* NULL if it could not be read as ELF */
    struct jit *jit;       /* for generated code; otherwise NULL */
    char *path;
    /* Not the build id, which any file can claim. */
    struct image_identity {
        uint64_t device, inode, bytes, modified_ns;
        uint64_t root_device, root_inode; /* debug files are looked for under the root */
    } identity;
    _Atomic uint32_t references;
    bool requested;
    struct image *next_to_load;
};

int module_cache_create(struct module_cache **cache);
void module_cache_destroy(struct module_cache *cache);

/* A new reference to what the process in `dir` has mapped; NULL when memory is short. */
struct image *module_cache_get(struct module_cache *cache, int dir, const struct maps_entry *entry);
/* A new image for the generated code of that process; NULL if it is gone or memory is short. */
struct image *module_cache_add_generated(struct module_cache *cache, int dir, pid_t pid);
/* Has the image's rows built in the background, unless they are. */
void module_cache_request_rows(struct module_cache *cache, struct image *image);
/* Closes the images that nothing refers to, but for the `keep` newest. */
void module_cache_trim(struct module_cache *cache, size_t keep);

static inline struct image *image_hold(struct image *image)
{
    if (image)
        image->references++;
    return image;
}

/* From any thread. */
static inline void image_release(struct image *image)
{
    if (image)
        image->references--;
}
