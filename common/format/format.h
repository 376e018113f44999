/* The formats that a profile can be written in. */
#pragma once

#include "common/base/error.h"
#include "common/base/output_file.h"
#include "common/profile/profile.h"

#define FORMAT_NAMES "msgpack, folded, pprof, gecko, speedscope, html or svg"

struct format_options {
    bool by_thread; /* folded and svg: each thread is a root frame */
};

struct format {
    const char *name;
    const char *extensions[5]; /* ends of file names; NULL after the last */
    bool binary;
    bool keeps_metrics; /* takes a profile that has not been reweighed; the others, one that has */
    const char *opener; /* a command that shows such a file; NULL if profctl reads it */
    /* Errors of the stream are left in it. */
    int (*write)(FILE *stream, const struct profile *profile, const struct format_options *options,
                 struct error *error);
};

/* The format called `name`; if that is NULL, the one that the end of `path` stands for; failing
 * that, msgpack. Letter case is ignored. `path` may be NULL. -EINVAL for an unknown name. */
int format_choose(const char *name, const char *path, const struct format **format,
                  struct error *error);

bool format_has_extension(const struct format *format, const char *path);

/* output_file_open, which also refuses to send a binary format to a terminal. */
int format_open(const struct format *format, struct output_file *file, const char *path,
                struct error *error);

/* Writes the profile and commits the file. Its frames must be named and its totals summed.
 * `options` may be NULL. */
int format_save(const struct format *format, struct output_file *file,
                const struct profile *profile, const struct format_options *options,
                struct error *error);
