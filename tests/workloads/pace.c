/* Sorts, hashes and looks up without a break, some calls deep. Each step reports the `rounds` done
 * and the `elapsed_ns` since the last one, and says "done". */
#include <stdatomic.h>

#include "tests/workloads/workload.h"

#define TABLE_WORDS (1 << 15)
#define KEYS 64
#define DEPTH 16

static _Atomic int64_t rounds;
static uint32_t table[TABLE_WORDS];

static int compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

FRAME static void do_round(uint32_t *seed, int depth) /* NOLINT(misc-no-recursion) */
{
    uint32_t keys[KEYS];
    if (depth) {
        do_round(seed, depth - 1);
        NO_TAIL_CALL();
        return;
    }
    for (size_t i = 0; i < KEYS; i++) {
        *seed = *seed * 1664525 + 1013904223;
        keys[i] = table[*seed >> 17] += *seed;
    }
    qsort(keys, KEYS, sizeof *keys, compare);
    CHECK(keys[0] <= keys[KEYS - 1]);
}

FRAME static void *work(void *unused)
{
    for (uint32_t seed = 1;; atomic_store_explicit(&rounds, rounds + 1, memory_order_relaxed))
        do_round(&seed, DEPTH);
    return unused;
}

int main(void)
{
    start_thread(work, NULL);
    say("ready");
    for (int64_t start_ns = now_ns(CLOCK_MONOTONIC), start_rounds = 0; await_step();) {
        int64_t end_rounds = rounds, end_ns = now_ns(CLOCK_MONOTONIC);
        report("rounds", end_rounds - start_rounds);
        report("elapsed_ns", end_ns - start_ns);
        say("done");
        start_ns = end_ns;
        start_rounds = end_rounds;
    }
    return succeed();
}
