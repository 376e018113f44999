#include "daemon/engine/shortfall.h"

#include <sys/param.h>

#include "common/base/clock.h"

#define WINDOW_NS NS_PER_S
#define BARRED_NS (5 * NS_PER_MS)
#define BRIEF_NS (4 * NS_PER_MS)
#define EXCESS_NS (60 * NS_PER_MS)
#define ARMING_NS (30 * NS_PER_MS) /* what a new thread may well miss */
enum {
    BRIEF_RISES = 3,
    BRIEF_SHARE = 50, /* one part in so many of the time */
    USUAL_SHARE = 20,
    NEW_PROCESSES = 4,
    ARMING_THREADS = 8, /* more than so many at once are a reason by themselves */
};

static const char *const BARS[LOSS_COUNT] = {
    [LOSS_SIGNAL_TAKEN] = "the program took over the signal",
    [LOSS_TIMER_LIMIT] = "the program could have no more timers",
    [LOSS_MEMORY_LIMIT] = "the program had no memory for the agent",
    [LOSS_DESCRIPTOR_LIMIT] = "the program had no free descriptor",
    [LOSS_THREAD_LIMIT] = "the program has more threads than the agent serves",
    [LOSS_SECCOMP] = "the program has a seccomp filter",
    [LOSS_TRACED] = "the program is being traced",
    [LOSS_UNSUPPORTED] = "the agent could not run",
};

static void read_claims(const struct books *books, struct shortfall_reading *reading)
{
    uint64_t lost_ns[LOSS_COUNT] = {0};
    ARRAY_EACH (claim, &books->claims)
        lost_ns[claim->loss] += claim->time_ns;
    reading->denied_ns = lost_ns[LOSS_DENIED];
    for (int loss = 0; loss < LOSS_COUNT; loss++) {
        if (BARS[loss] && lost_ns[loss] > reading->barred_ns) {
            reading->barred_ns = lost_ns[loss];
            reading->barred_by = loss;
        }
    }
}

struct shortfall_reading shortfall_read(const struct roster *roster, uint64_t now_ns)
{
    const struct books *books = roster->context.books;
    struct shortfall_reading reading = {now_ns, roster->context.period_ns, books_kernel_ns(books),
                                        books->sampled_ns, .processes = books->processes.count};
    read_claims(books, &reading);
    /* What no thread's reading accounts for is brief, and so are threads gone without a sample. */
    uint64_t other_ns = 0;
    ARRAY_EACH (account, &books->accounts) {
        other_ns += account->sampled_ns ? account->kernel_ns : 0;
        reading.sampled_exits += account->sampled_ns != 0;
    }
    ARRAY_EACH (process, &roster->processes) {
        other_ns += (*process)->cpu_ns - MIN((*process)->scanned_cpu_ns, (*process)->cpu_ns);
        ARRAY_EACH (thread, &(*process)->threads) {
            const struct books_account *account = &books->accounts.items[(*thread)->account];
            if ((*thread)->gone)
                continue;
            other_ns += account->sampled_ns ? 0 : account->kernel_ns;
            reading.sampled_exits -= account->sampled_ns != 0;
            reading.live_threads += account->kernel_ns != 0;
        }
    }
    reading.brief_ns = reading.kernel_ns - MIN(other_ns, reading.kernel_ns);
    return reading;
}

static int64_t missed_ns(const struct shortfall_reading *reading)
{
    return (int64_t)(reading->kernel_ns - reading->sampled_ns - reading->denied_ns);
}

const char *shortfall_judge(struct shortfall *shortfall, const struct shortfall_reading *reading)
{
    struct shortfall_reading *last = &shortfall->last, *window = &shortfall->window;
    if (!shortfall->started)
        *last = *window = *reading;
    shortfall->started = true;
    if (reading->time_ns > window->time_ns + WINDOW_NS) {
        *window = *last;
        shortfall->brief_rises = 0;
    }
    uint64_t highest_brief_ns = MAX(last->brief_ns, reading->brief_ns);
    /* A sampled thread ran on after its last reading, which looks the same. */
    if (reading->sampled_exits != last->sampled_exits)
        window->brief_ns += highest_brief_ns - last->brief_ns;
    else
        shortfall->brief_rises += reading->brief_ns > last->brief_ns + BRIEF_NS / 8;
    shortfall->excess_ns += missed_ns(reading) - missed_ns(last) -
                            (int64_t)(reading->kernel_ns - last->kernel_ns) / USUAL_SHARE;
    shortfall->excess_ns = MAX(shortfall->excess_ns, 0);
    *last = *reading;
    last->brief_ns = highest_brief_ns;

    if (reading->barred_ns > BARRED_NS)
        return BARS[reading->barred_by];
    if (reading->processes >= window->processes + NEW_PROCESSES)
        return "the program keeps starting processes";
    uint64_t brief_ns = highest_brief_ns - window->brief_ns;
    if (shortfall->brief_rises >= BRIEF_RISES && brief_ns > BRIEF_NS &&
        brief_ns > (reading->kernel_ns - window->kernel_ns) / BRIEF_SHARE)
        return "threads or processes were too short for signals";
    uint64_t allowed_ns = EXCESS_NS + MIN(reading->live_threads, ARMING_THREADS) * ARMING_NS +
                          MIN(reading->live_threads, 4 * ARMING_THREADS) * 2 * reading->period_ns;
    return (uint64_t)shortfall->excess_ns > allowed_ns ? "signals were missing time" : NULL;
}
