#include "daemon/push/push.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/push/parcel.h"

#define SHUTDOWN_GRACE_NS (2 * NS_PER_S)

struct push {
    struct push_settings settings;
    struct sender *sender;
    struct series_budget budget;
    _Atomic uint64_t stripped_samples;
};

static void release(struct push *push, uint64_t grace_ns)
{
    if (push)
        sender_destroy(push->sender, grace_ns);
    free(push);
}

static int configure(void **self, const struct consumer_host *host, const void *opaque,
                     struct error *error)
{
    (void)host;
    const struct push_settings *settings = opaque;
    struct push *old = *self;
    if (old && settings && strcmp(old->settings.spool, settings->spool) == 0) {
        old->settings = *settings;
        sender_change(old->sender, settings);
        return 0;
    }
    AUTO_FREE struct push *push = NULL;
    if (settings) {
        if (!(push = calloc(1, sizeof *push)))
            return error_system(error, -ENOMEM, "cannot start pushing");
        push->settings = *settings;
        int result = sender_create(settings, &push->sender, error);
        if (result < 0)
            return result;
    }
    release(old, 0);
    *self = TAKE(push);
    return 0;
}

static void take_window(void *self, const char *service, const struct profile *profile)
{
    struct push *push = self;
    struct parcel_maker maker = {&push->settings, &push->budget, sender_add, push->sender};
    if (parcel_make(&maker, service, profile) < 0)
        sender_add(push->sender, NULL, 0, 0);
    push->stripped_samples = push->budget.stripped_samples;
}

static void destroy(void *self)
{
    release(self, SHUTDOWN_GRACE_NS);
}

struct push_health push_health(void *self)
{
    struct push *push = self;
    return (struct push_health){sender_health(push->sender), push->stripped_samples};
}

const struct consumer push_consumer = {&push_section, configure, take_window, destroy};
