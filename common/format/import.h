/* Opens a profile in any readable format, which is told from its content: a snapshot, pprof or
 * folded stacks, each also gzipped. The bytes are untrusted; see common/profile/limits.h. */
#pragma once

#include "common/base/error.h"
#include "common/profile/profile.h"

struct import_options {
    const char *name;   /* of the file, for a profile that names no program; may be NULL */
    const char *metric; /* which of a pprof file's sample types; NULL for its default */
    uint32_t rate_hz;   /* turns folded counts into time; 0 leaves them samples */
};

/* On success the frames are named and the totals summed; on failure the profile is empty.
 * `warning` gets a message if part of the input was passed over, and is otherwise left alone. */
int import_bytes(struct profile *profile, const void *bytes, size_t length,
                 const struct import_options *options, struct error *warning, struct error *error);

/* The same for a file, or standard input if `path` is "-". Messages begin with the path. */
int import_file(struct profile *profile, const char *path, struct import_options options,
                struct error *warning, struct error *error);
