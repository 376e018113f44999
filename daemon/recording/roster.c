#include "daemon/recording/roster.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define SCAN_INTERVAL_NS NS_PER_S
#define RECHECK_NS (100 * NS_PER_MS)
#define ALARMING_GAP_NS (10 * NS_PER_MS)
#define SCAN_SHARE 30 /* scans of a process take at most one part in so many of the time */
/* Most children have exited or called exec by then, and are not worth the trouble. */
#define RIPE_CPU_NS (2 * NS_PER_MS)
#define OPEN_TRIES 50

struct process *roster_find(const struct roster *roster, pid_t pid)
{
    ARRAY_EACH (process, &roster->processes)
        if ((*process)->pid == pid && (*process)->fate != PROCESS_GONE)
            return *process;
    return NULL;
}

struct process *roster_add(struct roster *roster, pid_t pid, struct process *parent,
                           bool from_birth)
{
    struct process *process = NULL;
    if (ARRAY_RESERVE(&roster->processes, roster->processes.count + 1) < 0 ||
        process_create(&roster->context, pid, parent, from_birth, &process) < 0)
        return NULL;
    roster->processes.items[roster->processes.count++] = process;
    roster->changed_ns = clock_now_ns();
    return process;
}

int roster_start(struct roster *roster, pid_t pid, bool from_birth, struct error *error)
{
    roster->last_pid = procfs_last_pid();
    struct process *target = roster_add(roster, pid, NULL, from_birth);
    if (!target)
        return error_set(error, -ESRCH, "process %d has exited", pid);
    int result = process_open(target, error);
    for (int tries = 0; result == -EAGAIN && tries < OPEN_TRIES; tries++) {
        usleep(200);
        result = process_open(target, error);
    }
    /* A command that was just started may be done already, or be a script that is not. */
    if (result < 0 && !(from_birth && (result == -ESRCH || result == -EAGAIN)))
        return result;
    if (roster->context.children)
        roster_search(roster, from_birth);
    else
        roster->outside_base_ns = descendants_cpu_ns(target->dir);
    return 0;
}

void roster_deinit(struct roster *roster)
{
    ARRAY_EACH (process, &roster->processes)
        process_destroy(*process);
    ARRAY_FREE(&roster->processes);
}

void roster_poll(struct roster *roster)
{
    ARRAY_EACH (each, &roster->processes) {
        struct process *process = *each;
        process_poll(process);
        if (process->ran && process->fate == PROCESS_LIVE && process_has_shut_out(process))
            process->fate = PROCESS_EXECED; /* closed like one, and then refused */
    }
}

/* Its parent will be charged all its time once more, on waiting for it. */
static void close_account(struct roster *roster, struct process *process)
{
    process_scan(process, clock_now_ns());
    struct books *books = roster->context.books;
    /* It was gone before its last reading, but its samples show how long it ran at least. */
    struct books_process *record = &books->processes.items[process->record];
    if (process->stat.state != 'Z' && record->pid == process->pid &&
        process->sampled_ns > record->kernel_ns) {
        process->cpu_ns += process->sampled_ns - record->kernel_ns;
        record->kernel_ns = process->sampled_ns;
    }
    struct procfs_status parent = {0};
    if (process->parent)
        procfs_status(process->parent->dir, &parent);
    if (process->parent && !(parent.ignored & signal_bit(SIGCHLD))) {
        uint64_t total_ns = process->cpu_ns + (process->reaped_ns > process->known_reaped_ns
                                                   ? process->reaped_ns
                                                   : process->known_reaped_ns);
        process->parent->known_reaped_ns += total_ns;
        books->processes.items[process->parent->record].known_reaped_ns += total_ns;
    }
}

static void bury(struct roster *roster, struct process *process)
{
    if (!roster->relieved)
        close_account(roster, process);
    ARRAY_EACH (other, &roster->processes)
        if ((*other)->parent == process)
            (*other)->parent = NULL;
    process_destroy(process);
}

void roster_sweep(struct roster *roster)
{
    /* Youngest first, so that children are buried before their parents. */
    for (size_t i = roster->processes.count; i-- > 0;) {
        struct process *process = roster->processes.items[i];
        if (process->fate == PROCESS_GONE) {
            for (size_t j = i + 1; j < roster->processes.count; j++)
                roster->processes.items[j - 1] = roster->processes.items[j];
            roster->processes.count--;
            bury(roster, process);
            continue;
        }
        if (process->fate == PROCESS_EXECED) {
            process_scan(process, clock_now_ns());
            process_close(process);
            process->fate = PROCESS_LIVE;
            roster->changed_ns = clock_now_ns();
        }
        process_sweep_threads(process);
        /* Samples are stamped at most a tick before they are taken, and this drain was later. */
        if (process->previous_space && clock_now_ns() - process->refreshed_ns > RECHECK_NS / 2)
            address_space_release(TAKE(process->previous_space));
    }
}

/* The child of a vfork runs in its parent's memory. */
static bool borrows_memory(const struct process *process)
{
    return process->stat.forked_only &&
           syscall(SYS_kcmp, process->pid, process->stat.parent, KCMP_VM, 0, 0) == 0;
}

static bool gap_has_widened(const struct process *process, int64_t gap_ns)
{
    return gap_ns > process->usual_gap_ns + (int64_t)NS_PER_MS;
}

static bool threads_need_scan(const struct process *process, uint64_t now_ns)
{
    return process->wants_scan ||
           (process->newcomer_ns && now_ns - process->newcomer_ns < THREAD_YOUTH_NS) ||
           procfs_thread_count(process->dir) != process->threads.count;
}

static bool is_calm(struct process *process, uint64_t now_ns)
{
    if (process->fate != PROCESS_LIVE || process->stat.exiting)
        return false;
    uint64_t cpu_ns = clock_read_ns(process->clock);
    if (cpu_ns && cpu_ns == process->cpu_ns && cpu_ns == process->scanned_cpu_ns)
        return true;
    int64_t gap_ns = (int64_t)(cpu_ns - process->sampled_ns - process->undrained_ns);
    if (gap_has_widened(process, gap_ns) || threads_need_scan(process, now_ns) ||
        process_access_is_stale(process) || !process_image_stands(process))
        return false;
    process->glanced_cpu_ns = cpu_ns;
    return true;
}

bool roster_is_calm(struct roster *roster, uint64_t now_ns)
{
    ARRAY_EACH (process, &roster->processes)
        if (!is_calm(*process, now_ns))
            return false;
    return true;
}

static bool scan_is_due(struct roster *roster, struct process *process, uint64_t now_ns)
{
    int64_t gap_ns = (int64_t)(process->cpu_ns - process->sampled_ns);
    int64_t ceiling_ns = gap_ns + (int64_t)(2 * process->context->period_ns + 4 * NS_PER_MS);
    if (process->usual_gap_ns > ceiling_ns)
        process->usual_gap_ns = ceiling_ns;
    if (process->cpu_ns == process->scanned_cpu_ns || now_ns < process->next_scan_ns)
        return false;
    if (gap_has_widened(process, gap_ns)) {
        /* Whatever is being missed may be too brief for a scan to find. */
        if (gap_ns >
            process->usual_gap_ns + (int64_t)(ALARMING_GAP_NS + process->context->period_ns))
            roster->changed_ns = now_ns;
        process->usual_gap_ns = gap_ns;
        return true;
    }
    return now_ns - process->scanned_ns > SCAN_INTERVAL_NS || threads_need_scan(process, now_ns);
}

void roster_scan(struct roster *roster, uint64_t now_ns)
{
    ARRAY_EACH (each, &roster->processes) {
        struct process *process = *each;
        if (process->memory < 0 && process->ran && process->cpu_ns >= RIPE_CPU_NS &&
            (!process->refused || now_ns > process->checked_ns + 5 * RECHECK_NS) &&
            !borrows_memory(process))
            process->wants_scan = process_open(process, NULL) == 0;
        if (roster->relieved || !scan_is_due(roster, process, now_ns))
            continue;
        uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        process->wants_scan = false;
        if (process_scan(process, now_ns))
            roster->changed_ns = now_ns;
        if (process->named_ns == now_ns)
            process_read_stat(process);
        process->next_scan_ns =
            now_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * SCAN_SHARE;
    }
}

void roster_settle(struct roster *roster)
{
    if (roster->context.children)
        roster_search(roster, true);
    ARRAY_EACH (process, &roster->processes) {
        (*process)->named_ns = 0;
        process_poll(*process); /* this also brings running threads' figures up to date */
        process_scan(*process, clock_now_ns());
        process_read_stat(*process);
        process_poll(*process);
    }
    roster_read_outside(roster);
}

void roster_read_outside(struct roster *roster)
{
    ARRAY_EACH (process, &roster->processes) {
        uint64_t outside_ns = roster->context.children ? 0 : descendants_cpu_ns((*process)->dir);
        if (outside_ns > roster->outside_base_ns + roster->outside_ns)
            roster->outside_ns = outside_ns - roster->outside_base_ns;
    }
}
