/* When to look, and the way from the threads' sheets into a profile. */
#include <errno.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/base/cleanup.h"
#include "daemon/wall/watched.h"

/* At the default rate, each takes at most one part in so many of the time. */
enum {
    LOOK_SHARE = 50,
    SWEEP_SHARE = 100,
    IDLE_SHARE = 200, /* looks that find nothing to have run */
};
#define BURST_NS (2 * NS_PER_S) /* the allowance of so long may be spent at once */
#define SLOW_PERIODS 4

static struct watched_thread *find_thread(const struct watcher *watcher, uint32_t account)
{
    return account < watcher->by_account.count ? watcher->by_account.items[account] : NULL;
}

int watcher_list_thread(struct watcher *watcher, struct watched_thread *thread)
{
    while (watcher->by_account.count <= thread->account)
        if (ARRAY_PUSH(&watcher->by_account, NULL) < 0)
            return -ENOMEM;
    watcher->by_account.items[thread->account] = thread;
    return 0;
}

void watcher_drop_thread(struct watcher *watcher, struct watched_thread *thread)
{
    if (find_thread(watcher, thread->account) == thread)
        watcher->by_account.items[thread->account] = NULL;
    watched_thread_destroy(thread);
}

static void take_sample(void *context, uint32_t account, const struct raw_sample *sample,
                        uint32_t node)
{
    const struct watcher *watcher = context;
    struct watched_thread *thread = find_thread(watcher, account);
    if (thread)
        time_sheet_sample(&thread->sheet, intake_time(watcher->intake, sample->time_ns),
                          (struct sheet_place){node, sample->labels});
}

int watcher_create(const struct engine_context *context, struct watcher **result)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    AUTO_FREE struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher ||
        intake_add_observer(context->intake, (struct intake_observer){take_sample, watcher}) < 0)
        return -ENOMEM;
    *watcher = (struct watcher){context, context->intake, context->roster->context,
                                .walker = {context->intake},
                                .descriptor_limit = (int)MIN(descriptors.rlim_cur / 2, 1 << 16)};
    watcher->shared.closed = true;
    /* With slack, a target's timer wakes this thread too, and so times its looks. */
    prctl(PR_SET_TIMERSLACK, 1);
    *result = TAKE(watcher);
    return 0;
}

void watcher_destroy(struct watcher *watcher)
{
    if (!watcher)
        return;
    intake_remove_observer(watcher->intake, watcher);
    ARRAY_EACH (watched, &watcher->processes) {
        ARRAY_EACH (thread, &(*watched)->threads)
            watched_thread_destroy(*thread);
        (*watched)->threads.count = 0;
        watched_process_destroy(watcher, *watched);
    }
    ARRAY_EACH (thread, &watcher->ended)
        watched_thread_destroy(*thread);
    ARRAY_FREE(&watcher->processes);
    ARRAY_FREE(&watcher->by_account);
    ARRAY_FREE(&watcher->ended);
    map_deinit(&watcher->sure_nodes);
    live_walker_deinit(&watcher->walker);
    free(watcher);
}

static void follow_books(struct watcher *watcher)
{
    const struct books *books = watcher->intake->books;
    watcher->shared.full = watcher->context->roster->context.full;
    size_t count = 0;
    ARRAY_EACH (each, &watcher->processes) {
        if ((*each)->gone || books->processes.items[(*each)->process.record].ended)
            watched_process_destroy(watcher, *each);
        else
            watcher->processes.items[count++] = *each;
    }
    watcher->processes.count = count;
    for (uint32_t record; (record = books_next_live(books, &watcher->followed)) != PROFILE_NONE;) {
        struct watched_process *watched = watched_process_create(watcher, record);
        if (watched && ARRAY_PUSH(&watcher->processes, watched) < 0)
            watched_process_destroy(watcher, watched);
    }
}

static bool look(struct watcher *watcher)
{
    bool ran = false;
    follow_books(watcher);
    ARRAY_EACH (watched, &watcher->processes) {
        ran |= watched_process_look(watcher, *watched);
        watcher->stirred |= ran || (*watched)->has_markers;
    }
    return ran;
}

static void sweep(struct watcher *watcher)
{
    ARRAY_EACH (watched, &watcher->processes)
        if ((*watched)->owes_sweep && (*watched)->clock_is_fresh)
            watched_process_sweep(watcher, *watched);
}

/* Adds the CPU time since `*since_ns` to a debt, which is the time when it will have been paid.
 * A higher rate buys a greater share. */
static void charge(const struct watcher *watcher, uint64_t *debt_ns, uint64_t *since_ns,
                   uint64_t share)
{
    uint64_t spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    share = MAX(share * SAMPLING_DEFAULT_HZ /
                    MAX(watcher->context->sampling.rate_hz, SAMPLING_DEFAULT_HZ),
                4);
    *debt_ns = MAX(*debt_ns + BURST_NS, watcher->looked_ns) - BURST_NS +
               MIN((spent_ns - *since_ns) * share, BURST_NS + NS_PER_S);
    *since_ns = spent_ns;
}

uint64_t watcher_attend(struct watcher *watcher, uint64_t now_ns)
{
    if (now_ns < watcher->next_look_ns)
        return watcher->next_look_ns - now_ns;
    uint64_t period_ns = watcher->shared.period_ns;
    uint64_t interval_ns = watcher->looked_ns ? now_ns - watcher->looked_ns : 0;
    uint64_t spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    watcher->looked_ns = now_ns;
    bool ran = look(watcher);
    charge(watcher, &watcher->look_debt_ns, &spent_ns, ran ? LOOK_SHARE : IDLE_SHARE);
    bool may_sweep = now_ns >= watcher->sweep_debt_ns;
    if (may_sweep) {
        sweep(watcher);
        charge(watcher, &watcher->sweep_debt_ns, &spent_ns, SWEEP_SHARE);
    }
    if (ran && interval_ns > SLOW_PERIODS * period_ns)
        watcher->slow_ns += interval_ns;
    /* At random, so as never to keep step with the program. */
    uint64_t jitter_ns = (uint64_t)((double)period_ns * (double)random() / RAND_MAX);
    watcher->next_look_ns = MAX(now_ns + period_ns / 2, watcher->look_debt_ns) + jitter_ns;
    return watcher->next_look_ns - MIN(watcher->next_look_ns, clock_now_ns());
}

static void write_to_store(void *store, const struct profile_wait *wait, uint64_t time_ns)
{
    store_add_portion(store,
                      (struct profile_portion){wait->node, wait->labels, wait->state, time_ns});
    if (wait->duration_ns)
        store_keep(store, TIMED_WAIT, wait);
}

static void preview_thread(const struct watcher *watcher, const struct watched_thread *thread,
                           uint64_t end_ns, sheet_writer *write, void *context)
{
    if (thread->sheet.asleep)
        watched_account(watcher, thread)->read_until_ns = end_ns;
    time_sheet_preview(&thread->sheet, end_ns, write, context);
}

static void write_ended(struct watcher *watcher)
{
    ARRAY_EACH (each, &watcher->ended) {
        struct watched_thread *thread = *each;
        preview_thread(watcher, thread,
                       intake_time(watcher->intake, watched_account(watcher, thread)->exit_ns),
                       write_to_store, watcher->intake->store);
        watcher_drop_thread(watcher, thread);
    }
    watcher->ended.count = 0;
}

bool watcher_is_quiet(const struct watcher *watcher)
{
    return !watcher->stirred && watcher->processes.count;
}

void watcher_tick(struct watcher *watcher)
{
    watcher->stirred = false;
    write_ended(watcher);
    ARRAY_EACH (watched, &watcher->processes) {
        ARRAY_EACH (each, &(*watched)->hot) { /* a sheet fills only as its thread runs */
            if (!time_sheet_is_full(&(*each)->sheet))
                continue;
            watched_thread_check_switches(*watched, *each);
            time_sheet_flush(&(*each)->sheet, write_to_store, watcher->intake->store);
            (*each)->has_switches = false;
        }
    }
}

void watcher_settle(struct watcher *watcher)
{
    ARRAY_EACH (watched, &watcher->processes)
        (*watched)->next_clock_ns = 0;
    look(watcher);
    sweep(watcher);
    follow_books(watcher);
    write_ended(watcher);
    ARRAY_EACH (watched, &watcher->processes)
        ARRAY_EACH (thread, &(*watched)->hot)
            watched_thread_check_switches(*watched, *thread);
    struct profile *profile = &watcher->intake->store->profile;
    if (watcher->slow_ns > watcher_now(watcher) / 4 + NS_PER_S / 2)
        profile_add_note(profile,
                         "So many threads were active, or the machine so busy, that profd looked "
                         "for waits less often. Each thread's totals are still exact.");
}

static void preview(const struct watcher *watcher, sheet_writer *write, void *context)
{
    uint64_t end_ns = watcher->intake->store->profile.recording.duration_ns;
    ARRAY_EACH (watched, &watcher->processes)
        ARRAY_EACH (thread, &(*watched)->threads)
            preview_thread(watcher, *thread, end_ns, write, context);
}

struct copying {
    struct profile *copy;
    int failure;
};

static void write_to_copy(void *context, const struct profile_wait *wait, uint64_t time_ns)
{
    struct copying *copying = context;
    struct profile *copy = copying->copy;
    struct profile_portion portion = {wait->node, wait->labels, wait->state, time_ns};
    bool held =
        wait->duration_ns && wait->time_ns + wait->duration_ns >= copy->recording.held_since_ns;
    if (ARRAY_PUSH(&copy->portions, portion) < 0 || (held && ARRAY_PUSH(&copy->waits, *wait) < 0))
        copying->failure = -ENOMEM;
}

int watcher_copy(const struct watcher *watcher, struct profile *copy)
{
    struct copying copying = {copy};
    preview(watcher, write_to_copy, &copying);
    return copying.failure;
}

void watcher_finish(struct watcher *watcher)
{
    preview(watcher, write_to_store, watcher->intake->store);
}

void watcher_cut(struct watcher *watcher, struct cut *cut)
{
    map_deinit(&watcher->sure_nodes);
    watcher->slow_ns = 0;
    watcher->by_account.count = 0;
    ARRAY_EACH (each, &watcher->processes) {
        struct watched_process *watched = *each;
        watched->process.record = cut_record(cut, watched->process.record);
        watched->listed_ns = watched->quiet_ns = 0;
        ARRAY_EACH (slot, &watched->threads) {
            struct watched_thread *thread = *slot;
            struct sheet_place *wait = time_sheet_wait(&thread->sheet);
            thread->account = cut_account(cut, thread->account);
            thread->memo.entries.count = 0;
            bool hot = watched_thread_is_hot(thread);
            thread->hot_until_ns = hot;
            thread->lacks_stack |= wait && wait->labels; /* they are the old window's */
            if (thread->lacks_stack && !hot)
                watched->hot.items[watched->hot.count++] = thread;
            time_sheet_restart(&thread->sheet, (struct sheet_place){wait ? cut_node(cut, wait->node)
                                                                         : PROFILE_NONE});
            watcher_list_thread(watcher, thread);
        }
    }
    watcher->followed = cut->books->processes.count;
}
