/* Keeps a profile's timed rows within bounds.
 *
 * Each kind has room of its own. When samples or waits fill theirs, the oldest part of every kind
 * leaves, and `recording.held_since_ns` says from when the rest is complete. When another kind
 * fills its room, only its own oldest rows leave, and they are counted. A row is as old as its
 * end. Rows move whenever one is added, so keep no index of one; what must outlast the ring (live
 * allocations, the longest stalls) is appended to the copy that a snapshot is made from. */
#pragma once

#include "common/profile/profile.h"

enum timed_kind {
    TIMED_SAMPLE,     /* struct profile_sample */
    TIMED_WAIT,       /* struct profile_wait */
    TIMED_MARKER,     /* struct profile_marker */
    TIMED_COUNTER,    /* struct profile_counter; the reading that still holds stays */
    TIMED_ALLOCATION, /* struct profile_allocation, freed */
    TIMED_KIND_COUNT,
};

struct timed_ring {
    size_t sample_limit; /* the other kinds' limits follow from it */
    bool cramped;        /* near the memory cap: tables keep the size that they have */
    uint64_t crowded_out[TIMED_KIND_COUNT]; /* rows that left before the samples around them */
    uint64_t complete_since_ns[TIMED_KIND_COUNT];
};

/* Copies `row`, of the type that `kind` names, into its table. */
void timed_ring_add(struct timed_ring *ring, struct profile *profile, enum timed_kind kind,
                    const void *row);

/* Tells the reader of a copy which kinds begin later than the samples. 0 or -ENOMEM. */
int timed_ring_explain(const struct timed_ring *ring, struct profile *copy);
