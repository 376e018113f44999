/* Finds descendants by looking. Following forks with ptrace would miss none, but would strip
 * set-uid children of their rights and turn ignored signals into EINTR. */
#include <signal.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/recording/roster.h"

#define SEARCH_DELAY_NS (100 * NS_PER_MS)
enum {
    SEARCH_SHARE = 50,
    NEW_PIDS_MAX = 256
};

void roster_search(struct roster *roster, bool from_birth)
{
    pid_list children = {0};
    for (size_t i = 0; i < roster->processes.count; i++) {
        struct process *parent = roster->processes.items[i];
        if (parent->fate == PROCESS_GONE)
            continue;
        procfs_children(parent->dir, &children);
        ARRAY_EACH (pid, &children) {
            AUTO_CLOSE int dir =
                roster_find(roster, *pid) || *pid == getpid() ? -1 : procfs_open(*pid);
            struct procfs_stat stat;
            /* One that has exited is counted through its parent, and may have been buried here. */
            if (dir >= 0 && procfs_stat(dir, &stat) == 0 && !procfs_is_zombie(&stat))
                roster_add(roster, *pid, parent, from_birth);
        }
    }
    ARRAY_FREE(&children);
}

static bool same_layout(const struct procfs_stat *a, const struct procfs_stat *b)
{
    return a->stack_start && a->stack_start == b->stack_start && a->heap_start == b->heap_start;
}

/* A daemon's parent exits at once, but the daemon keeps its randomised stack and heap. */
static bool is_orphaned_fork(const struct roster *roster, const struct procfs_stat *stat)
{
    bool matches = false;
    ARRAY_EACH (process, &roster->processes)
        matches |= stat->forked_only && same_layout(stat, &(*process)->stat);
    AUTO_CLOSE int dir = matches ? procfs_open(stat->parent) : -1;
    struct procfs_stat parent;
    return dir >= 0 && procfs_stat(dir, &parent) == 0 && !same_layout(stat, &parent);
}

static void consider(struct roster *roster, pid_t pid)
{
    clockid_t clock; /* a thread's id has none */
    AUTO_CLOSE int dir =
        clock_getcpuclockid(pid, &clock) || roster_find(roster, pid) ? -1 : procfs_open(pid);
    struct procfs_stat stat;
    if (dir < 0 || procfs_stat(dir, &stat) < 0 || stat.state == 'Z')
        return;
    struct process *parent = roster_find(roster, stat.parent);
    struct procfs_status status;
    if (parent && !roster->loses_children && procfs_status(parent->dir, &status) == 0)
        roster->loses_children = status.ignored & signal_bit(SIGCHLD);
    if (parent || is_orphaned_fork(roster, &stat))
        roster_add(roster, pid, parent, true);
}

void roster_discover(struct roster *roster, uint64_t now_ns)
{
    pid_t first = roster->last_pid + 1, last = procfs_last_pid();
    bool few = last >= roster->last_pid && last - first < NEW_PIDS_MAX;
    for (pid_t pid = first; few && pid <= last; pid++)
        consider(roster, pid);
    roster->last_pid = last;
    /* A pid is given out a moment before its process can be seen, so a full search follows. */
    if (last != first - 1 && !roster->search_due_ns)
        roster->search_due_ns = now_ns + SEARCH_DELAY_NS;
    if (now_ns < roster->next_search_ns ||
        (few && (!roster->search_due_ns || now_ns < roster->search_due_ns)))
        return;
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    roster_search(roster, true);
    roster->search_due_ns = 0;
    roster->next_search_ns =
        now_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * SEARCH_SHARE;
}

/* Over their lives, both of the live ones and of those that have been waited for. */
uint64_t descendants_cpu_ns(int dir)
{
    struct procfs_stat stat;
    pid_list queue = {0}, children = {0};
    uint64_t total_ns = procfs_stat(dir, &stat) == 0 ? stat.reaped_children_ns : 0;
    procfs_children(dir, &queue);
    while (queue.count) {
        AUTO_CLOSE int child = procfs_open(queue.items[--queue.count]);
        if (child < 0 || procfs_stat(child, &stat) < 0)
            continue;
        total_ns += stat.cpu_ns + stat.reaped_children_ns;
        procfs_children(child, &children);
        ARRAY_EACH (pid, &children)
            if (ARRAY_PUSH(&queue, *pid) < 0)
                break;
    }
    ARRAY_FREE(&queue);
    ARRAY_FREE(&children);
    return total_ns;
}
