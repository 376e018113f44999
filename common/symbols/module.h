/* One ELF image that a target runs: its identity, unwind rows and names.
 *
 * The file is untrusted and may be cut or rewritten while it is open, so it is read, never mapped.
 * Opening is cheap; rows and names are loaded on first use, which can take a while. Every function
 * but module_destroy may be called from any thread, and only those marked slow wait for a load. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/abi/rows.h"
#include "common/base/error.h"

struct module;

/* Takes `fd`, also on failure. `path` is the file's name as the target knows it. */
int module_open(int fd, const char *path, struct module **module, struct error *error);
/* For an image that has no file (the vDSO) or whose file is out of reach. Copies it. */
int module_open_memory(const void *image, size_t bytes, const char *path, struct module **module,
                       struct error *error);
void module_destroy(struct module *module);

/* Takes `root`, the directory that is the target's `/` where that is not ours: debug files are
 * looked for there too. Call it at most once, before the module is shared. */
void module_set_root(struct module *module, int root);

/* For a file whose code and unwind data have yet to be written. */
struct module_filler {
    /* Called once, and frees the filler: before the rows are built, or else, with `wanted` false,
     * when the module is destroyed. It leaves the file's size and time as they were. */
    void (*finish)(struct module_filler *filler, bool wanted);
};
/* Call it at most once, before the module is shared. */
void module_set_filler(struct module *module, struct module_filler *filler);

/* The length of a mapping's path without the " (deleted)" that the kernel may have added. */
size_t module_path_bytes(const char *path);

const char *module_path(const struct module *module);
const char *module_build_id(const struct module *module); /* hex; "" if it has none */

/* The bias (run-time address minus ELF address) of an executable mapping of the file. */
bool module_bias(const struct module *module, uint64_t start, uint64_t file_offset, uint64_t *bias);
/* What turns the file offset of code into its address. False if no one number does. */
bool module_code_shift(const struct module *module, uint64_t *shift);

/* The dynamic section. */
const char *module_soname(const struct module *module);               /* "" if it has none */
const char *module_needed(const struct module *module, size_t index); /* NULL past the last */
bool module_is_static(const struct module *module); /* needs no library and no interpreter */
bool module_is_go(const struct module *module);
/* Whether it imports one of the NULL-terminated `names`. */
bool module_imports(struct module *module, const char *const *names);

/* Slow. Builds the rows, once. A module without usable unwind data gets an empty table. */
void module_load_rows(struct module *module);
/* NULL until module_load_rows has returned; then valid until the module is destroyed. */
const struct unwind_table *module_rows(const struct module *module);

/* Heap memory held, but for names. */
size_t module_bytes(const struct module *module);
