/* Cuts a profile into pprof messages that a back end with limits accepts. Each stands alone, and
 * their values add up to the profile's. Equal stacks are joined, comments and mangled names are
 * left out, and a stack that is too deep loses frames from its middle. */
#pragma once

#include "common/profile/profile.h"

#define PPROF_SPLIT_GAP "[frames left out]"

struct pprof_label {
    const char *key, *value; /* not NUL-terminated */
    size_t key_bytes, value_bytes;
    bool kept;
};

struct pprof_split {
    size_t max_bytes; /* uncompressed; at least 1 KiB more than 8 texts */
    size_t max_samples, max_depth, max_text_bytes;
    /* Of the first piece. Each further one is a millisecond later, since Pyroscope takes profiles
     * of one series and millisecond for copies of each other. */
    uint64_t time_unix_ns;
    /* Marks the text labels that a sample keeps. Numeric ones are dropped. */
    void (*choose_labels)(void *context, struct pprof_label *labels, size_t count);
    /* Takes an uncompressed message. A failure ends the split. */
    int (*take)(void *context, const void *bytes, size_t length, uint64_t time_unix_ns);
    void *context;
};

/* The profile is weighed already. One without samples gives one piece. 0 or a negative errno. */
int pprof_split(const struct pprof_split *split, const struct profile *profile);
