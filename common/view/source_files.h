/* Lines of source files that a profile names. Each file is read once. */
#pragma once

#include "common/profile/profile.h"

struct source_file {
    char *text;              /* NULL if it is not at hand */
    ARRAY(uint32_t) offsets; /* of each line, which ends in a NUL */
};

/* Start zeroed but for `directory`. */
struct source_files {
    const char *directory; /* tried with ever shorter ends of a path, before the path; or NULL */
    ARRAY(struct source_file) files;
    struct map index;
};

/* The line without the space around it, or NULL if it cannot be had. `path` is a string of the
 * profile. Only regular files of at most 16 MiB are read. */
const char *source_files_line(struct source_files *files, const struct profile *profile,
                              uint32_t path, uint32_t line);
void source_files_deinit(struct source_files *files);
