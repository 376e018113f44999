/* The parcels that have yet to be sent, one file each, named for its time and its checksum. A
 * parcel that the disk has no room for waits in memory. One daemon at a time has the directory.
 * The caller keeps threads apart, except in the calls that are given a const spool. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "common/base/error.h"

struct spool_entry {
    TAILQ_ENTRY(spool_entry) link;
    uint64_t time_unix_ms, checksum;
    size_t length;
    char *bytes; /* unless they are on disk */
    unsigned attempts;
    bool sending; /* so that it is not to be dropped */
    bool held;    /* not to be sent for now */
};

struct spool {
    char path[PATH_MAX];
    int directory;
    TAILQ_HEAD(spool_entries, spool_entry) entries; /* oldest first */
    size_t count;
    uint64_t bytes, memory_bytes; /* in whole blocks; the second is a part of the first */
};

/* Makes the directory if need be, and takes over what it holds. Close it in any case. */
int spool_open(struct spool *spool, const char *path, struct error *error);
void spool_close(struct spool *spool);

/* Takes over `bytes`. NULL when memory is short. */
struct spool_entry *spool_entry_create(char *bytes, size_t length, uint64_t time_unix_ns);
/* Moves the bytes of an entry that is not inserted yet to the disk, to last a power cut. */
int spool_write(const struct spool *spool, struct spool_entry *entry, struct error *error);
void spool_insert(struct spool *spool, struct spool_entry *entry);

/* A copy, to be freed. -EBADMSG if the file is damaged. */
int spool_read(const struct spool *spool, const struct spool_entry *entry, char **bytes);
void spool_remove(struct spool *spool, struct spool_entry *entry);

/* Each drops the oldest entries, and returns how many. */
size_t spool_drop_beyond(struct spool *spool, uint64_t max_bytes);
size_t spool_drop_before(struct spool *spool, uint64_t time_unix_ns);

/* The oldest that is not held; but one that keeps failing lets the others pass. Or NULL. */
struct spool_entry *spool_next(struct spool *spool);
void spool_release_held(struct spool *spool);
