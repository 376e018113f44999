#include "daemon/recording/memory_gauge.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define RSS_INTERVAL_NS (100 * NS_PER_MS)
#define USS_INTERVAL_NS NS_PER_S
#define USS_STEADY_INTERVAL_NS (10 * NS_PER_S) /* while RSS stays the same */
#define SLICE_NS NS_PER_MS
#define FIRST_COST_SHARE 3000
#define LAST_COST_SHARE 10000

/* Each of the two readings takes at most one part in so many of the time. That grows by the second:
 * the longer a recording, the less a fine grain shows. */
static uint64_t cost_share(const struct memory_gauge *gauge, uint64_t now_ns)
{
    uint64_t seconds = intake_time(gauge->intake, now_ns) / NS_PER_S;
    return MIN(FIRST_COST_SHARE * (gauge->pace + seconds), LAST_COST_SHARE);
}

static void end_count(struct memory_gauge *gauge)
{
    private_pages_destroy(TAKE(gauge->count));
}

void memory_gauge_deinit(struct memory_gauge *gauge)
{
    end_count(gauge);
    ARRAY_FREE(&gauge->processes);
}

static const struct books_process *record_of(const struct memory_gauge *gauge,
                                             const struct gauged_process *process)
{
    return &gauge->intake->books->processes.items[process->record];
}

static void keep(struct memory_gauge *gauge, struct gauged_process *process,
                 enum profile_counter_kind kind, uint64_t bytes, uint64_t time_ns)
{
    if (bytes == process->bytes[kind] || (!bytes && !record_of(gauge, process)->ended))
        return;
    process->bytes[kind] = bytes;
    store_keep(gauge->intake->store, TIMED_COUNTER,
               &(struct profile_counter){intake_time(gauge->intake, time_ns), bytes,
                                         process->record, kind});
}

static void follow_books(struct memory_gauge *gauge)
{
    for (size_t i = gauge->processes.count; i-- > 0;) {
        if (!record_of(gauge, &gauge->processes.items[i])->ended)
            continue;
        keep(gauge, &gauge->processes.items[i], COUNTER_RSS, 0, clock_now_ns());
        keep(gauge, &gauge->processes.items[i], COUNTER_USS, 0, clock_now_ns());
        size_t last = --gauge->processes.count;
        gauge->processes.items[i] = gauge->processes.items[last];
        if (gauge->turn == i)
            end_count(gauge);
        else if (gauge->turn == last)
            gauge->turn = i;
    }
    for (uint32_t record;
         (record = books_next_live(gauge->intake->books, &gauge->followed)) != PROFILE_NONE;)
        if (ARRAY_PUSH(&gauge->processes, (struct gauged_process){record}) < 0)
            break;
}

/* A directory that shows its memory: the leader's goes blank when it exits before the others. */
static int open_view(pid_t pid, uint64_t *rss_bytes)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    *rss_bytes = dir < 0 ? 0 : procfs_rss_bytes(dir);
    pid_list tids = {0};
    if (dir >= 0 && !*rss_bytes && procfs_thread_count(dir) > 1 &&
        procfs_threads(dir, &tids) == 0) {
        AUTO_CLOSE int leader = take_fd(&dir);
        dir = procfs_open_thread(leader, tids.items[tids.count - 1]);
        *rss_bytes = dir < 0 ? 0 : procfs_rss_bytes(dir);
    }
    ARRAY_FREE(&tids);
    return take_fd(&dir);
}

static void read_rss(struct memory_gauge *gauge, uint64_t now_ns)
{
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    follow_books(gauge);
    ARRAY_EACH (process, &gauge->processes) {
        uint64_t bytes;
        AUTO_CLOSE int view = open_view(record_of(gauge, process)->pid, &bytes);
        keep(gauge, process, COUNTER_RSS, bytes, now_ns);
    }
    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    gauge->next_rss_ns =
        now_ns + MAX(gauge->pace * RSS_INTERVAL_NS, cost_ns * cost_share(gauge, now_ns));
}

static bool is_due(const struct gauged_process *process, uint32_t pace, uint64_t now_ns)
{
    uint64_t rss_bytes = process->bytes[COUNTER_RSS];
    return rss_bytes && (!process->counted_ns || now_ns - process->counted_ns >=
                                                     pace * (rss_bytes == process->counted_rss_bytes
                                                                 ? USS_STEADY_INTERVAL_NS
                                                                 : USS_INTERVAL_NS));
}

/* Moves the turn on to a process that is due. Returns whether there is one. */
static bool find_turn(struct memory_gauge *gauge, uint64_t now_ns)
{
    for (size_t i = 0; i < gauge->processes.count; i++) {
        gauge->turn = (gauge->turn + 1) % gauge->processes.count;
        if (is_due(&gauge->processes.items[gauge->turn], gauge->pace, now_ns))
            return true;
    }
    return false;
}

static void begin_count(struct memory_gauge *gauge, struct gauged_process *process)
{
    pid_t pid = record_of(gauge, process)->pid;
    AUTO_CLOSE int view = open_view(pid, &process->counted_rss_bytes);
    gauge->count = view < 0 ? NULL : private_pages_create(view);
    /* After the files were opened, so that it covers them. */
    if (gauge->count && access_check_guest(gauge->owner, pid, NULL) < 0)
        end_count(gauge);
}

static void count_uss(struct memory_gauge *gauge, uint64_t now_ns)
{
    if (!gauge->count && (now_ns < gauge->next_uss_ns || !find_turn(gauge, now_ns)))
        return;
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), bytes = 0;
    struct gauged_process *process = &gauge->processes.items[gauge->turn];
    if (!gauge->count)
        begin_count(gauge, process);
    bool done = !gauge->count || private_pages_count(gauge->count, now_ns + SLICE_NS, &bytes);
    gauge->count_cost_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    if (!done)
        return;
    end_count(gauge);
    /* The process has gone on meanwhile, so its RSS is read anew to go with this. */
    uint64_t rss_bytes;
    AUTO_CLOSE int view = open_view(record_of(gauge, process)->pid, &rss_bytes);
    keep(gauge, process, COUNTER_RSS, rss_bytes, now_ns);
    keep(gauge, process, COUNTER_USS, MIN(bytes, rss_bytes), now_ns);
    process->counted_ns = now_ns;
    gauge->next_uss_ns = now_ns + gauge->count_cost_ns * cost_share(gauge, now_ns);
    gauge->count_cost_ns = 0;
}

void memory_gauge_tick(struct memory_gauge *gauge, bool settle)
{
    uint64_t now_ns = clock_now_ns();
    if (settle || now_ns >= gauge->next_rss_ns)
        read_rss(gauge, now_ns);
    count_uss(gauge, now_ns);
}

void memory_gauge_cut(struct memory_gauge *gauge, struct cut *cut)
{
    ARRAY_EACH (process, &gauge->processes) {
        struct gauged_process old = *process;
        process->record = cut_record(cut, old.record);
        for (enum profile_counter_kind kind = COUNTER_RSS; kind <= COUNTER_USS; kind++) {
            process->bytes[kind] = 0;
            keep(gauge, process, kind, old.bytes[kind], 0);
        }
    }
    gauge->followed = cut->books->processes.count;
}
