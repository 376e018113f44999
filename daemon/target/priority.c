#include "daemon/target/priority.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/clock.h"

void priority_ask_for_short_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime_ns = 200 * NS_PER_US;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
