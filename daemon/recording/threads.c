/* The threads of a process. */
#include <errno.h>
#include <string.h>

#include "common/base/clock.h"
#include "daemon/recording/registry.h"

#define RENAME_INTERVAL_NS (400 * NS_PER_MS)

struct thread *process_find_thread(const struct process *process, pid_t tid)
{
    uint32_t index = map_get(&process->thread_index, tid);
    return index == MAP_ABSENT ? NULL : process->threads.items[index];
}

static void read_name(struct process *process, const struct thread *thread)
{
    struct books_account *account = &process->context->books->accounts.items[thread->account];
    struct procfs_stat stat;
    if (!account->tid || (account->name && process->context->full))
        return;
    if (procfs_thread_stat(process->dir, thread->tid, &stat) == 0) {
        account->name = string_pool_intern(process->context->strings, stat.name);
        registry_date(account, &stat, 0);
    } else if (!account->name) {
        account->name = string_pool_intern(process->context->strings, process->stat.name);
    }
}

/* Finds or adds a thread; NULL when memory is short. */
static struct thread *process_add_thread(struct process *process, pid_t tid)
{
    struct thread *thread = process_find_thread(process, tid);
    if (thread)
        return thread;
    struct books *books = process->context->books;
    uint32_t account =
        books_thread(books, process->record, tid, clock_now_ns(), process->context->full);
    thread = calloc(1, sizeof *thread);
    if (!thread || account == PROFILE_NONE ||
        ARRAY_RESERVE(&process->threads, process->threads.count + 1) < 0 ||
        map_put(&process->thread_index, tid, process->threads.count) < 0) {
        free(thread);
        return NULL;
    }
    *thread = (struct thread){.tid = tid, .account = account, .loss = LOSS_NOT_ARMED};
    process->threads.items[process->threads.count++] = thread;
    read_name(process, thread);
    return thread;
}

void process_read_thread(struct process *process, struct thread *thread)
{
    uint64_t cpu_ns = thread->cpu_ns;
    int result = procfs_thread_cpu(process->dir, thread->tid, &cpu_ns);
    /* Less than before: the id is another thread's now. */
    thread->gone |= result == -ESRCH || cpu_ns < thread->cpu_ns;
    struct books *books = process->context->books;
    if (thread->gone && !process->context->closed)
        books_end_thread(books, thread->account, clock_now_ns());
    if (thread->gone || process->context->closed)
        return;
    books->accounts.items[thread->account].kernel_ns += cpu_ns - thread->cpu_ns;
    books_claim(books, thread->account, process->refused ? process->refused : thread->loss, 0,
                cpu_ns - thread->cpu_ns);
    thread->cpu_ns = cpu_ns;
}

/* A time of 0 takes the readings that a recording counts from. */
bool process_scan(struct process *process, uint64_t now_ns)
{
    pid_list tids = {0};
    size_t known = process->threads.count;
    bool listed = procfs_threads(process->dir, &tids) == 0;
    bool rename = now_ns - process->named_ns > RENAME_INTERVAL_NS || process->fate != PROCESS_LIVE;
    /* Any thread can rename another, also one that sleeps. */
    bool rename_all = now_ns && !process->named_ns && process->cpu_ns != process->settled_cpu_ns;
    if (rename_all || !now_ns)
        process->settled_cpu_ns = process->cpu_ns;
    process->scan_count++;
    ARRAY_EACH (tid, &tids) {
        bool is_new = !process_find_thread(process, *tid);
        struct thread *thread = process_add_thread(process, *tid);
        if (!thread)
            continue;
        if (!now_ns) {
            procfs_thread_cpu(process->dir, *tid, &thread->cpu_ns);
            process->context->books->accounts.items[thread->account].start_ns = 1;
        }
        uint64_t before_ns = thread->cpu_ns;
        if (now_ns)
            process_read_thread(process, thread);
        thread->advanced_ns = thread->cpu_ns - before_ns;
        thread->seen_scan = process->scan_count;
        if (is_new)
            thread->found_ns = process->newcomer_ns = now_ns;
        bool young = thread->found_ns && now_ns - thread->found_ns < THREAD_YOUTH_NS;
        bool due = rename_all || (thread->cpu_ns != thread->named_cpu_ns && (rename || young));
        if (due && !is_new)
            read_name(process, thread);
        if (due || is_new)
            thread->named_cpu_ns = thread->cpu_ns;
    }
    ARRAY_FREE(&tids);
    /* A listing can skip a live thread while another exits, so ask for each by name. */
    ARRAY_EACH (thread, &process->threads)
        if (listed && (*thread)->seen_scan != process->scan_count)
            process_read_thread(process, *thread);
    process->scanned_ns = now_ns;
    process->scanned_cpu_ns = process->cpu_ns;
    if (rename)
        process->named_ns = now_ns;
    return process->threads.count > known;
}

void process_sweep_threads(struct process *process)
{
    size_t count = 0;
    ARRAY_EACH (each, &process->threads) {
        struct thread *thread = *each;
        if (!thread->gone) {
            process->threads.items[count++] = thread;
            continue;
        }
        if (!process->context->closed)
            books_end_thread(process->context->books, thread->account, clock_now_ns());
        ARRAY_FREE(&thread->memo.entries);
        free(thread->engine_state);
        free(thread);
    }
    if (count == process->threads.count)
        return;
    process->threads.count = count;
    /* Refilled in place, with fewer keys, so this cannot fail. */
    memset(process->thread_index.slots, 0,
           process->thread_index.capacity * sizeof(struct map_slot));
    process->thread_index.count = 0;
    for (size_t i = 0; i < count; i++)
        map_put(&process->thread_index, process->threads.items[i]->tid, i);
}
