/* A point in a recording, as --since and --until name it. */
#pragma once

#include "common/base/options.h"
#include "common/profile/profile.h"

enum moment_kind {
    MOMENT_NONE,
    MOMENT_BEFORE_END,  /* 30s */
    MOMENT_AFTER_START, /* +30s */
    MOMENT_TIME_OF_DAY, /* 03:12 or 03:12:30.5, local */
    MOMENT_UNIX,        /* 2027-01-02T03:12:30, local unless it ends in Z or an offset */
};

struct moment {
    enum moment_kind kind;
    uint64_t ns;
    const char *text;
};

option_parser moment_parse; /* struct moment */

/* Nanoseconds after the start of the recording; it may lie outside. */
int64_t moment_resolve(const struct moment *moment, const struct profile_recording *recording);
