/* Where the reading commands get a profile, and how they narrow it. */
#pragma once

#include "cli/history.h"
#include "common/format/import.h"
#include "common/profile/filter.h"
#include "common/protocol/client.h"
#include "common/symbols/debug_dirs.h"

struct source {
    struct selection daemon; /* first, so that its option tables need no offset */
    struct import_options import;
    struct filter filter;
    struct history_choices history;
    bool from_history; /* set by a read */
    struct debug_dirs debug_dirs;
    bool full_names, all_lines;
    char pid_text[16]; /* --pid as a pattern of the filter */
};

/* Option tables for a struct source: those that narrow any profile, and those for files. */
extern const struct option_spec source_filter_options[], source_file_options[];

/* --service, --history and --at, as entries of an option_group list. */
#define SOURCE_HISTORY_GROUPS                                                                      \
    {history_time_options, offsetof(struct source, history)},                                      \
    {                                                                                              \
        history_place_options, offsetof(struct source, history)                                    \
    }

/* Reads the file at `path` ("-" for standard input) or, if that is NULL, the daemon's recording.
 * The history takes that one's place if it is asked for, or if no recording holds the time in
 * question. The result is not yet narrowed, but to a range of the history, which uses up the
 * filter's times. For a file or the history, --pid is a process in it. */
int source_read(struct source *source, const char *path, struct profile *profile,
                struct error *error);

/* The same for a file alone, and for a range of the history that has been loaded. */
int source_read_file(struct source *source, const char *path, struct profile *profile,
                     struct error *error);
int source_finish_history(struct source *source, struct profile *profile, struct error *error);

/* The same for a snapshot that the daemon has sent. */
int source_decode(const struct source *source, const struct client_snapshot *snapshot,
                  struct profile *profile, struct error *error);

/* source_read, then the filter. Free the profile also after a failure. */
int source_load(struct source *source, const char *path, struct profile *profile,
                struct error *error);
