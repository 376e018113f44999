/* A recording's sampled allocations: those that are live, and what each stack has allocated. A
 * freed one goes to the store's ring. Collector thread only. */
#pragma once

#include "daemon/recording/cut.h"
#include "daemon/recording/intake.h"

/* A block has a key: the number of its `owner`, a process image, and a serial of that one's. */
#define TALLY_SERIAL_BITS 40

struct tally_block {
    uint64_t key;
    struct profile_allocation row; /* `node` is PROFILE_NONE until its stack is stored */
    double count;                  /* of the allocations that it stands for */
    double variance;               /* of its weight */
    uint32_t place;                /* in the agent's list */
    bool doubtful;                 /* it may have been freed unseen */
    bool freed_unseen;
    bool left_behind; /* its process has exited */
};

struct tally_site {
    uint32_t node;
    uint64_t allocated_bytes;
    double allocated_count;
    bool misses_frees; /* one of its blocks was freed past the hooks, so others may have been */
};

/* Zeroed when empty, but for `store`. */
struct tally {
    struct store *store;
    ARRAY(struct tally_block) blocks;
    ARRAY(struct tally_site) sites;
    struct map block_index, site_index;
};

static inline uint64_t tally_key(uint32_t owner, uint64_t serial)
{
    return (uint64_t)owner << TALLY_SERIAL_BITS | serial % (UINT64_C(1) << TALLY_SERIAL_BITS);
}

static inline uint32_t tally_owner(const struct tally_block *block)
{
    return block->key >> TALLY_SERIAL_BITS;
}

void tally_deinit(struct tally *tally);
size_t tally_bytes(const struct tally *tally);

/* A block that was sampled at that mean. False if it is not taken; otherwise tally_place follows,
 * before or after its tally_free. */
bool tally_add(struct tally *tally, uint64_t key, uint32_t place, uint64_t time_ns,
               uint64_t size_bytes, uint64_t interval_bytes);
void tally_place(struct tally *tally, uint64_t key, uint32_t node);
/* False if there is no such block. It moves only the last block, so a loop goes backwards. */
bool tally_free(struct tally *tally, uint64_t key, uint64_t time_ns, bool unseen);

/* For all that an owner has live. */
void tally_free_all(struct tally *tally, uint32_t owner, uint64_t time_ns);
void tally_doubt_all(struct tally *tally, uint32_t owner);
/* They stay live. When there are many such, those of one stack become one row. */
void tally_leave_behind(struct tally *tally, uint32_t owner);

/* The next window begins with the live blocks of live processes, and nothing allocated. */
void tally_cut(struct tally *tally, struct cut *cut);

/* Adds the sites and the live allocations to a copy of the store's profile; without `rows`, only
 * the doubtful bytes. 0 or -ENOMEM. */
int tally_copy(const struct tally *tally, bool rows, struct profile *copy);
