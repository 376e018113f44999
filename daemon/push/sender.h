/* A thread that empties the spool into Pyroscope, at a pace that its rate limit allows, and with
 * ever longer pauses while that fails. The functions are thread-safe. */
#pragma once

#include "daemon/push/settings.h"

enum sender_loss {
    SENDER_REJECTED,
    SENDER_EXPIRED,
    SENDER_SPOOL_FULL,
    SENDER_DAMAGED,
    SENDER_NO_MEMORY,
    SENDER_LOSS_COUNT
};

/* Counts are of parcels. */
struct sender_health {
    uint64_t sent, failed_attempts, lost[SENDER_LOSS_COUNT];
    uint64_t waiting, waiting_bytes;
    uint64_t last_sent_unix_ns;
};

struct sender;

int sender_create(const struct push_settings *settings, struct sender **sender,
                  struct error *error);
/* Goes on sending for up to `grace_ns`, if the server is taking parcels. */
void sender_destroy(struct sender *sender, uint64_t grace_ns);

/* The spool stays where it is. All that waits is tried again at once. */
void sender_change(struct sender *sender, const struct push_settings *settings);

/* Takes over a parcel, as struct parcel_maker's `take`; NULL counts one as lost. Waits for the
 * disk. One thread at a time. */
void sender_add(void *sender, char *bytes, size_t length, uint64_t time_unix_ns);

struct sender_health sender_health(struct sender *sender);
