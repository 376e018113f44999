/* A file that appears whole or not at all. Open it before the work, so that a bad path fails
 * early. A file that exists is replaced only by a commit that succeeds, and keeps its mode.
 * Symbolic links are followed; devices, pipes and /dev/stdout are written directly.
 * A zeroed output_file may be deinitialized. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "common/base/error.h"

struct output_file {
    FILE *stream; /* write errors need no check: the commit finds them */
    char *name;   /* for messages */
    int directory;
    char *entry;     /* what the commit replaces in `directory`; NULL if written directly */
    char *temporary; /* the name that the new file has there so far, if it has one */
};

/* A `path` of NULL or "-" is standard output. The descriptors are closed on exec. */
int output_file_open(struct output_file *file, const char *path, struct error *error);

bool output_file_is_terminal(const struct output_file *file);

/* Flushes the file and puts it in place. Call output_file_deinit afterwards, in any case. */
int output_file_commit(struct output_file *file, struct error *error);

/* Discards whatever was not committed. */
void output_file_deinit(struct output_file *file);

/* The directory or, if that cannot be written to, /dev/shm, which a read-only container has too. */
const char *output_file_scratch(const char *directory);
