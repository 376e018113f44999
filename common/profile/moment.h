/* A point in a recording, as --since and --until name it. */
#pragma once

#include "common/base/clock.h"
#include "common/base/options.h"
#include "common/profile/profile.h"

enum moment_kind {
    MOMENT_NONE,
    MOMENT_BEFORE_END,  /* 30s */
    MOMENT_AFTER_START, /* +30s */
    MOMENT_TIME_OF_DAY, /* 03:12 or 03:12:30.5 */
    MOMENT_DATE,        /* 2027-01-02T03:12:30 */
};

struct moment {
    enum moment_kind kind;
    uint64_t ns; /* a length, or what the clock reads since its midnight or its 1970 */
    const char *text;
    bool zoned; /* otherwise the clock is the local one */
    int32_t east_s;
};

/* In nanoseconds after the start of a recording, without its end. */
struct time_range {
    int64_t since_ns, until_ns;
};

option_parser moment_parse; /* struct moment */

/* Nanoseconds after the start of the recording; it may lie outside. Of a local time that comes
 * twice, it is the one nearer to the recording, or the first. */
int64_t moment_resolve(const struct moment *moment, const struct profile_recording *recording);

/* Both ends, which may lie outside or be in the wrong order; without `until`, INT64_MAX. Refuses a
 * local time that the clocks skipped, or that the recording holds twice. */
int moment_resolve_range(const struct moment *since, const struct moment *until,
                         const struct profile_recording *recording, struct time_range *range,
                         struct error *error);
