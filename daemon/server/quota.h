/* Limits on what clients may hold, and who has to go when one is reached. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define QUOTA_USER_CONNECTIONS 128
#define QUOTA_CONNECTIONS 1024 /* of users other than admins, together */
#define QUOTA_REQUESTS_PER_S 100
#define QUOTA_REQUEST_BURST 1000

struct connection;
struct connections;
struct credentials;

/* Start it zeroed. */
struct quota_rate {
    uint64_t paid_until_ns;
};

/* Counts a request. False if it is one too many. */
bool quota_allow_request(struct quota_rate *rate, uint64_t now_ns);

/* Whether `who` may have another connection. If that takes closing one of theirs, the one that has
 * been idle longest, it is stored in `evicted`. */
bool quota_allow_connection(const struct connections *all, const struct credentials *who,
                            struct connection **evicted);

/* While unsent snapshots exceed the limit: the oldest transfer of the user who holds most, other
 * than `newest`. Otherwise NULL. */
struct connection *quota_find_excess(const struct connections *all,
                                     const struct connection *newest);
