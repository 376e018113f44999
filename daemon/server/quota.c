#include "daemon/server/quota.h"

#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/server/connection.h"

bool quota_allow_request(struct quota_rate *rate, uint64_t now_ns)
{
    const uint64_t cost_ns = NS_PER_S / QUOTA_REQUESTS_PER_S;
    rate->paid_until_ns = MAX(rate->paid_until_ns, now_ns) + cost_ns;
    return rate->paid_until_ns - now_ns <= QUOTA_REQUEST_BURST * cost_ns;
}

bool quota_allow_connection(const struct connections *all, const struct credentials *who,
                            struct connection **evicted)
{
    size_t guests = 0, own = 0;
    struct connection *each, *idlest = NULL;
    uid_t self = geteuid();
    TAILQ_FOREACH (each, &all->list, link) {
        uid_t uid = each->call.who.uid;
        guests += uid != 0 && uid != self;
        if (uid != who->uid)
            continue;
        own++;
        if (each->state == CONNECTION_READING && (!idlest || each->since_ns < idlest->since_ns))
            idlest = each;
    }
    bool full =
        own >= QUOTA_USER_CONNECTIONS || (guests >= QUOTA_CONNECTIONS && !access_is_admin(who));
    *evicted = full ? idlest : NULL;
    return !full || idlest;
}

static size_t held_bytes(const struct connection *connection)
{
    return connection->state == CONNECTION_WRITING ? connection->call.snapshot.size : 0;
}

static size_t held_by_user(const struct connections *all, uid_t uid)
{
    size_t bytes = 0;
    const struct connection *each;
    TAILQ_FOREACH (each, &all->list, link)
        bytes += each->call.who.uid == uid ? held_bytes(each) : 0;
    return bytes;
}

struct connection *quota_find_excess(const struct connections *all, const struct connection *newest)
{
    size_t total = 0, most = 0;
    struct connection *each, *chosen = NULL;
    TAILQ_FOREACH (each, &all->list, link)
        total += held_bytes(each);
    if (total <= all->queue_bytes)
        return NULL;
    TAILQ_FOREACH (each, &all->list, link) {
        if (each == newest || !held_bytes(each))
            continue;
        size_t bytes = held_by_user(all, each->call.who.uid);
        if (!chosen || bytes > most || (bytes == most && each->since_ns < chosen->since_ns))
            chosen = each, most = bytes;
    }
    return chosen;
}
