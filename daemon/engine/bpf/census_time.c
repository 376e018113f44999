/* The threads of a census, and their CPU time. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/bpf/census.h"
#include "daemon/recording/registry.h"

/* A reading can be a tick old; on a CPU without ticks, a second. */
#define READING_LAG_NS (1100 * NS_PER_MS)

struct member_thread *census_thread(struct member *member, pid_t tid)
{
    uint32_t index = map_get(&member->thread_index, tid);
    if (index != MAP_ABSENT)
        return &member->threads.items[index];
    if (ARRAY_RESERVE(&member->threads, member->threads.count + 1) < 0 ||
        map_put(&member->thread_index, tid, member->threads.count) < 0)
        return NULL;
    struct member_thread *thread = &member->threads.items[member->threads.count++];
    *thread = (struct member_thread){tid, PROFILE_NONE, .read_ns = member->since_ns};
    return thread;
}

static void remove_thread(struct member *member, struct member_thread *thread)
{
    pid_t tid = thread->tid;
    ARRAY_FREE(&thread->memo.entries);
    *thread = member->threads.items[--member->threads.count];
    map_set(&member->thread_index, thread->tid, thread - member->threads.items);
    map_remove(&member->thread_index, tid);
}

static void count_from(struct member_thread *thread, uint64_t cpu_ns, uint64_t time_ns)
{
    thread->cpu_ns = thread->balance.paid_ns = cpu_ns;
    thread->read_ns = time_ns;
}

/* The process's clock and the sum of its threads each miss some time, so the greater counts. */
static void book_process(struct census *census, struct member *member, uint64_t cpu_ns)
{
    if (cpu_ns <= member->booked_ns)
        return;
    census->context->books->processes.items[member->record].kernel_ns += cpu_ns - member->booked_ns;
    member->booked_ns = cpu_ns;
}

static void book_thread(struct census *census, struct member_thread *thread)
{
    if (thread->account == PROFILE_NONE)
        return;
    census->context->books->accounts.items[thread->account].kernel_ns += thread->unbooked_ns;
    thread->unbooked_ns = 0;
}

/* A thread that calls exec takes over its leader's id, and brings its own past. Its former self is
 * the thread that is left, or none if that was never read. Should the last report of another be
 * late, the greatest reading that fits counts nothing twice. */
static void take_over_past(struct member *member, struct member_thread *leader, uint64_t cpu_ns)
{
    struct member_thread *former = NULL;
    ARRAY_EACH (thread, &member->threads)
        if (thread != leader && !thread->superseded && thread->cpu_ns <= cpu_ns &&
            (!former || thread->cpu_ns > former->cpu_ns))
            former = thread;
    member->leader_exited = false;
    if (!former)
        return;
    former->superseded = true;
    leader->cpu_ns = former->cpu_ns;
    leader->read_ns = former->read_ns;
    leader->balance = former->balance;
}

struct member_thread *census_charge(struct census *census, struct member *member, pid_t tid,
                                    uint64_t cpu_ns, uint64_t time_ns)
{
    struct member_thread *thread = census_thread(member, tid);
    if (!thread)
        return NULL;
    if (tid == member->pid && member->leader_exited)
        take_over_past(member, thread, cpu_ns);
    if (time_ns < thread->read_ns)
        return thread;
    if (cpu_ns < thread->cpu_ns ||
        cpu_ns - thread->cpu_ns > time_ns - thread->read_ns + READING_LAG_NS)
        count_from(thread, cpu_ns, time_ns);
    thread->unbooked_ns += cpu_ns - thread->cpu_ns;
    member->summed_ns += cpu_ns - thread->cpu_ns;
    thread->cpu_ns = cpu_ns;
    thread->read_ns = time_ns;
    book_thread(census, thread);
    book_process(census, member, member->summed_ns);
    return thread;
}

uint32_t census_account(struct census *census, struct member *member, struct member_thread *thread,
                        const char *name)
{
    struct process_context *context = census->context;
    if (thread->account == PROFILE_NONE)
        thread->account = books_thread(context->books, member->record, thread->tid, thread->read_ns,
                                       context->full);
    book_thread(census, thread);
    if (thread->account == PROFILE_NONE || context->full ||
        !strncmp(name, thread->name, sizeof thread->name - 1))
        return thread->account;
    snprintf(thread->name, sizeof thread->name, "%.*s", (int)sizeof thread->name - 1, name);
    context->books->accounts.items[thread->account].name =
        string_pool_intern(context->strings, thread->name);
    if (thread->tid == member->pid)
        census_name(census, member, name, NULL);
    return thread->account;
}

static void close_account(struct census *census, struct member *member,
                          struct member_thread *thread, const struct event *exit)
{
    struct books *books = census->context->books;
    if (thread->account == PROFILE_NONE)
        thread->account = books_find_thread(books, member->record, exit->tid, exit->time_ns);
    /* Threads that were never sampled share an account: there may be thousands a second. */
    if (thread->account == PROFILE_NONE && exit->tid != member->pid)
        thread->account = books_others(books, member->record);
    if (thread->account == PROFILE_NONE ? thread->unbooked_ns != 0
                                        : books->accounts.items[thread->account].tid != 0)
        census_account(census, member, thread, exit->name);
    book_thread(census, thread);
    if (thread->account == PROFILE_NONE)
        return;
    struct books_account *account = &books->accounts.items[thread->account];
    if (!account->tid) {
        uint64_t since_ns = MAX(exit->start_ns, member->since_ns);
        account->shared_life_ns += exit->time_ns - MIN(since_ns, exit->time_ns);
        return;
    }
    account->start_ns = exit->start_ns;
    account->exit_ns = exit->time_ns;
}

void census_exit(struct census *census, struct member *member, const struct event *exit)
{
    struct member_thread *thread =
        census_charge(census, member, exit->tid, exit->cpu_ns, exit->time_ns);
    if (thread) {
        close_account(census, member, thread, exit);
        weigher_close(&census->weigher, &thread->balance, thread->cpu_ns);
        remove_thread(member, thread);
    }
    member->leader_exited |= exit->tid == member->pid;
    if (exit->state != EXIT_OTHERS_LIVE)
        census_end(census, member, exit->state == EXIT_LAST);
}

/* 0 if it is gone. Reading it also brings its running threads' figures up to date. */
static uint64_t read_clock(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) ? 0 : clock_read_ns(clock);
}

static bool is_live(int dir)
{
    struct procfs_stat stat;
    return dir >= 0 && procfs_stat(dir, &stat) == 0 && !procfs_is_zombie(&stat);
}

bool census_begin(struct member *member)
{
    AUTO_CLOSE int dir = procfs_open(member->pid);
    pid_list tids = {0};
    member->since_ns = clock_now_ns();
    member->clock_ns = read_clock(member->pid);
    if (dir >= 0)
        procfs_threads(dir, &tids);
    ARRAY_EACH (tid, &tids) {
        uint64_t cpu_ns;
        struct member_thread *thread =
            procfs_thread_cpu(dir, *tid, &cpu_ns) == 0 ? census_thread(member, *tid) : NULL;
        if (thread)
            count_from(thread, cpu_ns, clock_now_ns());
    }
    ARRAY_FREE(&tids);
    /* After its threads, or the time that reading them took would belong to none. */
    member->booked_ns = member->summed_ns = read_clock(member->pid) ?: member->clock_ns;
    return is_live(dir);
}

void census_succeed(struct census *census, struct member *member, const struct process *known,
                    bool continues)
{
    if (continues && known->cpu_ns < member->booked_ns)
        member->booked_ns = known->cpu_ns;
    book_process(census, member, member->summed_ns);
    ARRAY_EACH (thread, &member->threads) {
        const struct thread *same = process_find_thread(known, thread->tid);
        if (!same)
            continue;
        thread->account = same->account;
        if (continues && same->cpu_ns < thread->cpu_ns)
            thread->unbooked_ns = thread->cpu_ns - same->cpu_ns;
        book_thread(census, thread);
    }
}

static void settle_thread(struct census *census, struct member *member, int dir, pid_t tid)
{
    uint32_t index = map_get(&member->thread_index, tid);
    const struct member_thread *known = index == MAP_ABSENT ? NULL : &member->threads.items[index];
    uint64_t cpu_ns;
    /* Any thread can rename another, so one with an account is read even if it has not run. */
    if (procfs_thread_cpu(dir, tid, &cpu_ns) < 0 ||
        (known && cpu_ns == known->cpu_ns && known->account == PROFILE_NONE))
        return;
    /* An exiting thread's time comes with its exit, which may have been booked already. */
    struct procfs_stat stat;
    if (procfs_thread_stat(dir, tid, &stat) < 0 || stat.exiting ||
        procfs_thread_cpu(dir, tid, &cpu_ns) < 0)
        return;
    struct member_thread *thread = census_charge(census, member, tid, cpu_ns, clock_now_ns());
    if (thread && census_account(census, member, thread, stat.name) != PROFILE_NONE)
        registry_date(&census->context->books->accounts.items[thread->account], &stat, 0);
}

void census_settle(struct census *census, struct member *member)
{
    uint64_t clock_ns = read_clock(member->pid);
    if (member->ending_ns || (clock_ns && clock_ns == member->clock_ns))
        return;
    member->clock_ns = clock_ns;
    AUTO_CLOSE int dir = procfs_open(member->pid);
    pid_list tids = {0};
    if (dir >= 0)
        procfs_threads(dir, &tids);
    ARRAY_EACH (tid, &tids)
        settle_thread(census, member, dir, *tid);
    ARRAY_FREE(&tids);
    book_process(census, member, clock_ns);
    if (!is_live(dir))
        census_end(census, member, false); /* in case the event that says so has been lost */
}

void census_begin_at(struct member *member, const struct event *event)
{
    member->since_ns = event->time_ns;
    struct member_thread *thread = census_thread(member, event->tid);
    if (!thread)
        return;
    member->booked_ns = member->summed_ns += event->cpu_ns - thread->cpu_ns;
    count_from(thread, event->cpu_ns, event->time_ns);
}

void census_leave(struct census *census, struct member *member, const struct event *event)
{
    census_charge(census, member, event->tid, event->cpu_ns, event->time_ns);
    census_end(census, member, true);
}
