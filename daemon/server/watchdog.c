#include "daemon/server/watchdog.h"

#include "common/base/clock.h"

#define LANE UINT64_MAX /* no client's */
#define ANSWERS_PER_TIMEOUT 3

static void ask_collector(void *context)
{
    const struct watchdog *watchdog = context;
    profiler_ping(watchdog->profiler);
}

static void on_answer(void *context, int result)
{
    struct watchdog *watchdog = context;
    if (result == 0)
        supervisor_tell(watchdog->supervisor, "WATCHDOG=1");
    struct timeval pause = clock_timeval(watchdog->supervisor->watchdog_ns / ANSWERS_PER_TIMEOUT);
    evtimer_add(watchdog->timer, &pause);
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct watchdog *watchdog = context;
    watchdog->job = (struct work){LANE, ask_collector, on_answer, watchdog};
    workers_submit(watchdog->workers, &watchdog->job);
}

bool watchdog_start(struct watchdog *watchdog, struct event_base *base)
{
    if (!watchdog->supervisor->watchdog_ns)
        return true;
    watchdog->timer = evtimer_new(base, on_timer, watchdog);
    return watchdog->timer && evtimer_add(watchdog->timer, &(struct timeval){0}) == 0;
}

void watchdog_deinit(struct watchdog *watchdog)
{
    if (watchdog->timer)
        event_free(watchdog->timer);
}
