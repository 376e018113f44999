#include "daemon/engine/bpf/weigher.h"

#include <sys/param.h>

enum {
    MAX_GAP_PERIODS = 2,
    POOL_SLACK_PERIODS = 2,
    /* A thread that is owed more was never met by the clock, and nothing can stand for it. */
    POOL_MAX_SHARE_PERIODS = 8,
};

/* While the figure stands still and samples keep coming, the thread has been running. A switch may
 * leave the figure as it was, if a hypervisor took the time, so after a gap it starts afresh. */
static uint64_t estimate_cpu_ns(const struct weigher *weigher, struct balance *balance,
                                uint64_t cpu_ns, uint64_t time_ns)
{
    bool gap = time_ns - balance->sampled_at_ns >
               MAX_GAP_PERIODS * MAX(weigher->period_ns, weigher->tick_ns);
    balance->sampled_at_ns = time_ns;
    if (!balance->sampled || gap || cpu_ns != balance->seen_cpu_ns) {
        balance->seen_cpu_ns = cpu_ns;
        balance->seen_at_ns = time_ns;
    }
    return cpu_ns + (time_ns - balance->seen_at_ns) + MIN(weigher->period_ns, weigher->tick_ns) / 2;
}

uint32_t weigher_weigh(struct weigher *weigher, struct balance *balance, uint64_t cpu_ns,
                       uint64_t time_ns)
{
    int64_t period_ns = (int64_t)weigher->period_ns;
    int64_t owed_ns =
        (int64_t)(estimate_cpu_ns(weigher, balance, cpu_ns, time_ns) - balance->paid_ns);
    int64_t periods = owed_ns < 0 ? 0 : MIN(MAX(owed_ns / period_ns, 1), INT32_MAX);
    balance->paid_ns += periods * period_ns;
    if (!balance->sampled && periods == 1) {
        int64_t slack_ns = POOL_SLACK_PERIODS * period_ns;
        int64_t extra = (weigher->pool_ns > slack_ns) - (weigher->pool_ns < -slack_ns);
        weigher->pool_ns -= extra * period_ns;
        periods += extra;
    }
    balance->sampled = true;
    return (uint32_t)periods;
}

void weigher_close(struct weigher *weigher, const struct balance *balance, uint64_t final_cpu_ns)
{
    int64_t limit_ns = POOL_MAX_SHARE_PERIODS * (int64_t)weigher->period_ns;
    int64_t owed_ns = (int64_t)(final_cpu_ns - balance->paid_ns);
    weigher->pool_ns += MAX(MIN(owed_ns, limit_ns), -limit_ns);
}

void weigher_forgive(struct weigher *weigher, struct balance *balance, uint64_t cpu_ns)
{
    int64_t period_ns = (int64_t)weigher->period_ns;
    balance->paid_ns += MAX((int64_t)(cpu_ns - balance->paid_ns) - period_ns, 0);
    weigher->pool_ns = MIN(weigher->pool_ns, POOL_SLACK_PERIODS * period_ns);
}
