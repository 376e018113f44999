#include "daemon/recording/queue_gauge.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define INTERVAL_NS (100 * NS_PER_MS)
#define AGE_SHARE 20 /* the interval grows to this part of the recording's age */
#define BUSY_PART 5  /* of one core; with that much, a recording looks idle to nobody */

static const struct books_account *find_busiest(const struct books *books)
{
    const struct books_account *busiest = NULL;
    uint64_t most_ns = 0;
    ARRAY_EACH (account, &books->accounts) {
        uint64_t used_ns = MAX(account->kernel_ns, account->sampled_ns);
        if (account->tid && !account->exit_ns && used_ns > most_ns)
            busiest = account, most_ns = used_ns;
    }
    return busiest;
}

static bool read_delay(pid_t pid, pid_t tid, uint64_t *delay_ns)
{
    AUTO_CLOSE int dir = procfs_open(pid), fd = procfs_open_thread_file(dir, tid, "schedstat");
    struct procfs_schedstat stat;
    if (fd < 0 || procfs_reread_schedstat(fd, &stat) < 0)
        return false;
    *delay_ns = stat.delay_ns;
    return true;
}

void queue_gauge_tick(struct queue_gauge *gauge, struct intake *intake)
{
    uint64_t now_ns = clock_now_ns(), age_ns = intake_time(intake, now_ns);
    if (now_ns < gauge->next_ns)
        return;
    const struct books *books = intake->books;
    struct queue_gauge last = *gauge;
    *gauge = (struct queue_gauge){now_ns + MAX(INTERVAL_NS, age_ns / AGE_SHARE)};
    const struct books_account *busiest =
        books->sampled_ns > age_ns / BUSY_PART ? NULL : find_busiest(books);
    if (!busiest ||
        !read_delay(books->processes.items[busiest->process].pid, busiest->tid, &gauge->delay_ns))
        return;
    gauge->tid = busiest->tid;
    if (gauge->tid == last.tid && gauge->delay_ns > last.delay_ns)
        intake->store->profile.recording.queued_ns += gauge->delay_ns - last.delay_ns;
}
