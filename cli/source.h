/* Where the reading commands get a profile, and how they narrow it. */
#pragma once

#include "common/format/import.h"
#include "common/profile/filter.h"
#include "common/protocol/client.h"
#include "common/symbols/debug_dirs.h"

struct source {
    struct selection daemon; /* first, so that its option tables need no offset */
    struct import_options import;
    struct filter filter;
    struct debug_dirs debug_dirs;
    bool full_names, all_lines;
    char pid_text[16]; /* --pid as a pattern of the filter */
};

/* Option tables for a struct source: those that narrow any profile, and those for files. */
extern const struct option_spec source_filter_options[], source_file_options[];

/* Reads the file at `path` ("-" for standard input) or, if that is NULL, the daemon's recording.
 * It is not yet narrowed. For a file, --pid is a process in it. */
int source_read(struct source *source, const char *path, struct profile *profile,
                struct error *error);

/* The same for a snapshot that the daemon has sent. */
int source_decode(const struct source *source, const struct client_snapshot *snapshot,
                  struct profile *profile, struct error *error);

/* source_read, then the filter. Free the profile also after a failure. */
int source_load(struct source *source, const char *path, struct profile *profile,
                struct error *error);
