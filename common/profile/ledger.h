/* The ledger: a profile's CPU time, set against what the kernel charged. */
#pragma once

#include "common/profile/profile.h"

/* The losses of one kind and reason, over all threads. */
struct ledger_entry {
    enum profile_loss_kind kind;
    const char *reason; /* in the profile's strings: valid until the next is interned */
    uint64_t count, time_ns;
};

struct ledger {
    uint64_t kernel_ns;
    uint64_t sampled_ns;   /* time with a stack, whole or not; it can exceed `kernel_ns` a little */
    uint64_t unsampled_ns; /* time without one */
    uint64_t truncated_ns; /* the part of `sampled_ns` whose stack was cut */
    ARRAY(struct ledger_entry) entries; /* unsampled, then truncated; each largest first */
};

/* The time without a stack. It needs no nodes. */
uint64_t ledger_unsampled_ns(const struct profile *profile);

/* The time with a stack in a profile that has its nodes. */
uint64_t ledger_sampled_ns(const struct profile *profile);

/* Reads only the threads and the losses, so the profile needs no nodes. 0 or -ENOMEM. */
int ledger_init(struct ledger *ledger, const struct profile *profile, uint64_t sampled_ns);
void ledger_deinit(struct ledger *ledger);

/* "unsampled" or "truncated". */
const char *ledger_kind_name(enum profile_loss_kind kind);
