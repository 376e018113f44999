/* Which threads of a process a look reads. */
#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "daemon/markers/markers.h"
#include "daemon/recording/registry.h"
#include "daemon/wall/watched.h"

#define RECHECK_NS (100 * NS_PER_MS)
/* For each of its threads, which the kernel adds up at every reading of a process's clock. */
#define CLOCK_REST_NS (20 * NS_PER_US)

static void open_image(struct watched_process *watched)
{
    process_open(&watched->process, NULL);
    watched->stack_start = watched->process.stat.stack_start;
}

struct watched_process *watched_process_create(struct watcher *watcher, uint32_t record)
{
    pid_t pid = watcher->intake->books->processes.items[record].pid;
    AUTO_CLOSE int dir = procfs_open(pid);
    clockid_t clock;
    struct watched_process *watched =
        dir < 0 || clock_getcpuclockid(pid, &clock) ? NULL : malloc(sizeof *watched);
    if (!watched)
        return NULL;
    *watched = (struct watched_process){process_view(&watcher->shared, pid, record, take_fd(&dir)),
                                        .owes_sweep = true};
    watched->process.clock = clock;
    /* This spares opening its files again, and keeps what names generated code. */
    const struct process *known = roster_find(watcher->context->roster, pid);
    watched->process.space = known ? address_space_hold(known->space) : NULL;
    open_image(watched);
    return watched;
}

/* The child of a vfork was opened in its parent's memory, which outlasts its exec. */
bool watched_process_verify(struct watched_process *watched)
{
    struct process *process = &watched->process;
    if (process->refused && clock_now_ns() - process->checked_ns < RECHECK_NS)
        return false;
    if (process_image_stands(process) && process_read_stat(process) == 0 &&
        (process->stat.stack_start == watched->stack_start || process->stat.state == 'Z'))
        return true;
    process_close(process);
    open_image(watched);
    return false;
}

/* PROFILE_NONE if it has exited. Only a leader stays listed after that. */
static uint32_t find_account(struct watcher *watcher, const struct watched_process *watched,
                             pid_t tid)
{
    struct books *books = watcher->intake->books;
    uint32_t record = watched->process.record;
    uint32_t account =
        tid == watched->process.pid ? PROFILE_NONE : books_find_thread(books, record, tid, 0);
    if (account != PROFILE_NONE && books->accounts.items[account].start_ns &&
        !books->accounts.items[account].exit_ns)
        return account;
    struct procfs_stat stat;
    if (procfs_thread_stat(watched->process.dir, tid, &stat) < 0 || stat.state == 'Z' ||
        stat.state == 'X')
        return PROFILE_NONE;
    uint64_t unlisted_ns = watched->listed_ns ? watcher->intake->start_ns + watched->listed_ns : 0;
    return registry_enter(&watcher->shared, record, tid, &stat, unlisted_ns);
}

static void add_thread(struct watcher *watcher, struct watched_process *watched, pid_t tid)
{
    uint32_t account = find_account(watcher, watched, tid);
    AUTO_FREE struct watched_thread *thread = malloc(sizeof *thread);
    if (!thread || account == PROFILE_NONE ||
        ARRAY_RESERVE(&watched->threads, watched->threads.count + 1) < 0 ||
        ARRAY_RESERVE(&watched->hot, watched->threads.count + 1) < 0 ||
        map_put(&watched->thread_index, tid, 0) < 0)
        return;
    *thread = (struct watched_thread){tid, account, .schedstat = -1, .syscall = -1};
    watcher_list_thread(watcher, thread);
    watched->threads.items[watched->threads.count++] = TAKE(thread);
}

static void end_thread(struct watcher *watcher, struct watched_process *watched,
                       struct watched_thread *thread)
{
    uint64_t alive_ns = MAX(thread->sheet.looked_ns, watched->quiet_ns);
    uint64_t exit_ns = (alive_ns + watcher_now(watcher)) / 2;
    books_end_thread(watcher->intake->books, thread->account, watcher->intake->start_ns + exit_ns);
    map_remove(&watched->thread_index, thread->tid);
    cleanup_close(&thread->schedstat);
    cleanup_close(&thread->syscall);
    if (ARRAY_PUSH(&watcher->ended, thread) < 0)
        watcher_drop_thread(watcher, thread);
}

void watched_process_destroy(struct watcher *watcher, struct watched_process *watched)
{
    ARRAY_EACH (thread, &watched->threads)
        end_thread(watcher, watched, *thread);
    ARRAY_FREE(&watched->threads);
    ARRAY_FREE(&watched->hot);
    map_deinit(&watched->thread_index);
    process_close(&watched->process);
    close(watched->process.dir);
    free(watched);
}

static void remove_thread(watched_threads *threads, const struct watched_thread *thread)
{
    ARRAY_KEEP(each, threads, *each != thread);
}

bool watched_process_look(struct watcher *watcher, struct watched_process *watched)
{
    uint64_t now_ns = watcher_now(watcher), last_ns = watched->clock_ns;
    watched->clock_is_fresh = !watched->hot.count || clock_now_ns() >= watched->next_clock_ns;
    if (watched->clock_is_fresh) {
        watched->clock_ns = clock_read_ns(watched->process.clock);
        watched->next_clock_ns = clock_now_ns() + watched->threads.count * CLOCK_REST_NS;
    }
    bool ran = !watched->clock_is_fresh || watched->clock_ns != last_ns;
    if (ran && process_has_shut_out(&watched->process)) {
        process_close(&watched->process);
        watched->process.refused = LOSS_DENIED;
    }
    bool had_markers = watched->has_markers;
    watched->has_markers =
        markers_want_times(watcher->context->markers, watched->process.pid, &(int64_t){0});
    watched->owes_sweep |= watched->has_markers && !had_markers;
    size_t count = 0;
    ARRAY_EACH (each, &watched->hot) {
        struct watched_thread *thread = *each;
        if (!watched_thread_look(watcher, watched, thread)) {
            remove_thread(&watched->threads, thread);
            end_thread(watcher, watched, thread);
            watched->owes_sweep = true;
        } else if (watched_thread_is_hot(thread)) {
            watched->hot.items[count++] = thread;
        } else {
            cleanup_close(&thread->syscall);
        }
    }
    watched->hot.count = count;
    /* The threads were read after the clock, so what they have run since can only hide another's
     * time for one look. */
    watched->owes_sweep |= watched->clock_ns > watched->known_ns || !watched->clock_ns;
    if (watched->clock_is_fresh && !watched->owes_sweep)
        watched->quiet_ns = now_ns;
    return ran;
}

/* Looks at the threads from number `first` on that are not hot. Returns whether one has exited. */
static bool look_at_others(struct watcher *watcher, struct watched_process *watched, size_t first)
{
    size_t count = first, before = watched->threads.count;
    for (size_t i = first; i < before; i++) {
        struct watched_thread *thread = watched->threads.items[i];
        if (!watched_thread_is_hot(thread)) {
            time_sheet_hold(&thread->sheet, thread->begun ? watched->quiet_ns : 0);
            if (!watched_thread_look(watcher, watched, thread)) {
                end_thread(watcher, watched, thread);
                continue;
            }
            if (watched_thread_is_hot(thread))
                watched->hot.items[watched->hot.count++] = thread;
        }
        watched->threads.items[count++] = thread;
    }
    watched->threads.count = count;
    return count < before;
}

void watched_process_sweep(struct watcher *watcher, struct watched_process *watched)
{
    uint64_t now_ns = watcher_now(watcher);
    bool changed = look_at_others(watcher, watched, 0);
    size_t known = watched->threads.count;
    if (changed || !known || procfs_thread_count(watched->process.dir) != known) {
        pid_list tids = {0};
        int result = procfs_threads(watched->process.dir, &tids);
        ARRAY_EACH (tid, &tids)
            if (map_get(&watched->thread_index, *tid) == MAP_ABSENT)
                add_thread(watcher, watched, *tid);
        ARRAY_FREE(&tids);
        look_at_others(watcher, watched, known);
        /* While a thread that has called exec takes over its leader's id, none may be listed. */
        watched->gone = result == -ESRCH ||
                        (!watched->threads.count && process_read_stat(&watched->process) == 0 &&
                         procfs_is_zombie(&watched->process.stat));
    }
    watched->known_ns = watched->clock_ns;
    watched->listed_ns = watched->quiet_ns = now_ns;
    watched->owes_sweep = !watched->threads.count;
}
