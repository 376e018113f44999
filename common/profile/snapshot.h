/* A profile as one msgpack map: the file that `dump` saves and the daemon streams.
 * docs/snapshot.md describes it. */
#pragma once

#include "common/base/error.h"
#include "common/profile/profile.h"

#define SNAPSHOT_VERSION 1
#define SNAPSHOT_CHUNK_BYTES 65536

/* Takes the next piece. 0, or a negative errno that ends the encoding. This is the type of
 * msgpack's own write callbacks, such as msgpack_sbuffer_write. */
typedef int snapshot_write_fn(void *context, const char *bytes, size_t length);

/* Writes pieces of at most SNAPSHOT_CHUNK_BYTES. The profile's frames must be named and its totals
 * summed. Returns 0, or the first failure of `write`. */
int snapshot_encode(const struct profile *profile, snapshot_write_fn *write, void *context);

/* Whether the bytes begin as a snapshot does. */
bool snapshot_recognize(const void *bytes, size_t length);

/* Reads untrusted bytes, in time and memory linear in their length. On success every index in
 * `profile` is in range and its totals are summed; on failure it is empty. */
int snapshot_decode(struct profile *profile, const void *bytes, size_t length, struct error *error);
