/* A parcel is one request to Pyroscope, as the spool keeps it: a line with the URL's query, then
 * the gzipped pprof message. */
#pragma once

#include "common/profile/profile.h"
#include "daemon/push/settings.h"

#define PARCEL_MAX_SERIES 100

/* Each set of kept labels is a series, of which a whole fleet may have 5,000. So a daemon makes
 * only so many in an hour, and further samples go without labels. Zeroed to begin with. */
struct series_budget {
    struct {
        uint64_t hash, seen_ns;
    } series[PARCEL_MAX_SERIES];
    uint64_t stripped_samples;
};

struct parcel_maker {
    const struct push_settings *settings;
    struct series_budget *budget;
    /* Takes over the bytes, which are from malloc. */
    void (*take)(void *context, char *bytes, size_t length, uint64_t time_unix_ns);
    void *context;
};

/* Makes the parcels of a window: its CPU time, and its wall time and heap if it has those.
 * 0 or -ENOMEM. */
int parcel_make(const struct parcel_maker *maker, const char *service,
                const struct profile *window);

struct parcel {
    const char *query, *body; /* neither is NUL-terminated */
    size_t query_bytes, body_bytes;
    size_t uncompressed_bytes;
};

/* False if the bytes are no parcel. */
bool parcel_open(struct parcel *parcel, const char *bytes, size_t length);
