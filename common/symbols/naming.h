/* Gives a profile's frames their functions, lines and inlined calls. What goes wrong with a source
 * of names is told in the profile's notes, and fails nothing. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/profile/profile.h"
#include "common/symbols/module.h"

struct naming_reader {
    uid_t uid;
    gid_t gid;
};

/* Zeroed options are valid. A module must always be named with the same `debug_dirs` and
 * `all_lines`, since it remembers its answers. */
struct naming_options {
    const struct naming_reader *reader; /* whose rights open debug files; NULL for our own */
    const char *const *debug_dirs;      /* NULL-terminated */
    bool all_lines; /* read the DWARF of the system's debug packages, and not only their symbols */
    bool finish_downloads;    /* wait for debuginfod while it sends, and not for just a second */
    FILE *progress;           /* gets a line a second, once a second has passed */
    const atomic_bool *hurry; /* once true, what has taken over a second gets only its symbols */
};

/* Slow. Names every frame that has no function yet. `modules[i]` is the image of the profile's
 * module i, or NULL if there is none; such frames, and those with no module, come out unnamed.
 * Modules remember their answers, so no address is resolved twice. 0 or -ENOMEM. */
int naming_apply(struct profile *profile, struct module *const *modules,
                 const struct naming_options *options);

/* Slow. Adds names and lines to a profile that has been named before, perhaps on another machine,
 * from the files here that have the same build ids. It takes nothing away. 0 or -ENOMEM. */
int naming_refine(struct profile *profile, const struct naming_options *options);
