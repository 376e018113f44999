/* Gives each sample its weight.
 *
 * A CPU's clock runs on while a hypervisor or an interrupt has the CPU, which the scheduler may not
 * charge to the thread, and it meets a thread that runs in short bursts only by chance. So a sample
 * weighs one period as long as its thread's samples keep up with its CPU time, and otherwise none
 * or several. What a thread is owed at its exit goes to a pool, which the first samples of later
 * threads even out: those that end before any tick are stood for by others like them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct weigher {
    uint64_t period_ns;
    uint64_t tick_ns; /* the kernel's: a running thread's CPU time advances in such steps */
    int64_t pool_ns;
};

/* Of one thread. */
struct balance {
    uint64_t paid_ns; /* its CPU time, as far as samples account for it */
    uint64_t seen_cpu_ns, seen_at_ns, sampled_at_ns;
    bool sampled;
};

/* How many periods a sample stands for. `cpu_ns` is the scheduler's figure at `time_ns`. */
uint32_t weigher_weigh(struct weigher *weigher, struct balance *balance, uint64_t cpu_ns,
                       uint64_t time_ns);

void weigher_close(struct weigher *weigher, const struct balance *balance, uint64_t final_cpu_ns);

/* A window has ended, and told what was owed as unsampled. No later sample is to stand for more
 * of that than the period which the thread is in. */
void weigher_forgive(struct weigher *weigher, struct balance *balance, uint64_t cpu_ns);
