/* One look at one thread. */
#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "daemon/markers/markers.h"
#include "daemon/recording/registry.h"
#include "daemon/wall/balance.h"
#include "daemon/wall/watched.h"

#define HOT_NS (100 * NS_PER_MS)
enum {
    SURE_NODES_KEPT = 1 << 16
};

struct look {
    struct watcher *watcher;
    struct watched_process *watched;
    struct watched_thread *thread;
    struct procfs_syscall call;
};

void watched_thread_destroy(struct watched_thread *thread)
{
    cleanup_close(&thread->schedstat);
    cleanup_close(&thread->syscall);
    time_sheet_deinit(&thread->sheet);
    ARRAY_FREE(&thread->memo.entries);
    free(thread);
}

static int open_file(const struct look *look, int *fd, const char *name)
{
    if (*fd < 0)
        *fd = procfs_open_thread_file(look->watched->process.dir, look->thread->tid, name);
    return MIN(*fd, 0);
}

static int read_figures(const struct look *look, struct sheet_reading *reading)
{
    struct procfs_schedstat stat = {0};
    int *fd = &look->thread->schedstat;
    int result = open_file(look, fd, "schedstat") ?: procfs_reread_schedstat(*fd, &stat);
    *reading = (struct sheet_reading){watcher_now(look->watcher), stat.cpu_ns, stat.delay_ns,
                                      stat.arrivals};
    return result;
}

static bool read_switches(const struct watched_process *watched,
                          const struct watched_thread *thread, uint64_t *switches)
{
    AUTO_CLOSE int dir = procfs_open_thread(watched->process.dir, thread->tid);
    struct procfs_status status;
    if (dir < 0 || procfs_status(dir, &status) < 0)
        return false;
    *switches = status.voluntary_switches;
    return true;
}

void watched_thread_check_switches(const struct watched_process *watched,
                                   struct watched_thread *thread)
{
    uint64_t switches;
    if (thread->has_switches && !thread->sheet.waits && read_switches(watched, thread, &switches) &&
        switches == thread->switches)
        time_sheet_never_blocked(&thread->sheet);
}

/* Fills the intake's stack, or returns why it cannot. */
static enum loss walk(struct look *look)
{
    struct watcher *watcher = look->watcher;
    struct process *process = &look->watched->process;
    struct stack *stack = watcher->intake->stack;
    struct registers registers = live_stack_registers(look->call.sp, look->call.pc);
    /* Until its exec, the command of `profd run` is profd itself. */
    bool is_command = watcher->context->from_birth && process->record == 0;
    if (process->memory < 0 || (is_command && process->stat.forked_only))
        watched_process_verify(look->watched);
    if (is_command && process->stat.forked_only)
        return LOSS_CODE_REPLACED;
    for (int pass = 0; pass < 2 && process->memory >= 0; pass++) {
        live_stack_walk(&watcher->walker, process, &registers);
        if (stack->cut == LOSS_ROWS_LATE)
            return LOSS_ROWS_LATE;
        if (stack->cut != LOSS_NONE && !watched_process_verify(look->watched))
            continue;
        if (watcher->context->sampling.kernel)
            live_stack_add_kernel_frames(&watcher->walker, process, look->thread->tid);
        return LOSS_NONE;
    }
    return process->refused ?: LOSS_CODE_REPLACED;
}

static uint64_t stack_key(const struct look *look, uint32_t frame_count)
{
    const struct stack *stack = look->watcher->intake->stack;
    uint64_t parts[] = {map_key(look->thread->account, look->watched->process.space_serial),
                        look->call.sp,
                        hash_bytes(stack->addresses, frame_count * sizeof *stack->addresses)};
    return hash_bytes(parts, sizeof parts);
}

/* A stack whose thread ran while it was read is never stored. But to drop the look would count
 * against brief waits, so it goes to a stack that was read in peace before: the very same, or else
 * the last one that had this sp and pc, which the kernel gave from one instant. */
static uint32_t find_node(const struct look *look, bool undisturbed)
{
    struct watcher *watcher = look->watcher;
    const struct process *process = &look->watched->process;
    const struct stack *stack = watcher->intake->stack;
    uint64_t whole = stack_key(look, stack->count), top = stack_key(look, MIN(stack->count, 1));
    uint32_t node = map_get(&watcher->sure_nodes, whole);
    if (!undisturbed)
        return node != MAP_ABSENT ? node : map_get(&watcher->sure_nodes, top);
    struct stack_memo *memo = stack_memo_in(&look->thread->memo, process->space_serial);
    store_locate(watcher->intake->store, look->thread->account, process->space, stack, memo, &node);
    if (watcher->sure_nodes.count >= SURE_NODES_KEPT)
        map_deinit(&watcher->sure_nodes);
    if (node != PROFILE_NONE && map_put(&watcher->sure_nodes, whole, node) == 0)
        map_put(&watcher->sure_nodes, top, node);
    return node;
}

/* A thread with no registers of the program's has exited, or is a worker of the kernel's. */
static uint32_t find_kernel_node(const struct look *look)
{
    struct profile *profile = &look->watcher->intake->store->profile;
    struct procfs_stat stat;
    if (procfs_thread_stat(look->watched->process.dir, look->thread->tid, &stat) < 0)
        return PROFILE_NONE;
    look->thread->zombie = stat.state == 'Z' || stat.state == 'X';
    uint32_t frame = stat.kernel_thread && !look->watched->process.refused
                         ? profile_intern_label(profile, "[kernel]", FUNCTION_NAMED)
                         : PROFILE_NONE;
    return frame == PROFILE_NONE
               ? frame
               : profile_intern_node(profile, look->thread->account, PROFILE_NONE, frame);
}

static uint32_t read_labels(const struct look *look)
{
    return markers_present_labels(look->watcher->context->markers, look->watched->process.pid,
                                  look->thread->tid);
}

/* Anyone may know a thread's state. */
static enum sighting observe_from_outside(const struct look *look)
{
    struct procfs_stat stat;
    watched_account(look->watcher, look->thread)->wait_loss = LOSS_DENIED;
    bool blocked = procfs_thread_stat(look->watched->process.dir, look->thread->tid, &stat) == 0 &&
                   stat.state != 'R';
    return blocked ? SEEN_BLOCKED : SEEN_RUNNING;
}

/* `reading` was taken just before; it is replaced by a later one if the thread stays blocked. */
static enum sighting observe(struct look *look, struct sheet_reading *reading,
                             struct sheet_place *place)
{
    struct watched_thread *thread = look->thread;
    *place = (struct sheet_place){PROFILE_NONE};
    int result = open_file(look, &thread->syscall, "syscall")
                     ?: procfs_reread_syscall(thread->syscall, &look->call);
    if (result == -EPERM || result == -EACCES)
        return observe_from_outside(look);
    if (result < 0 || look->call.running)
        return SEEN_RUNNING;
    place->labels = read_labels(look);
    enum loss loss = look->call.sp ? walk(look) : LOSS_NONE;
    struct sheet_reading after;
    bool undisturbed = read_figures(look, &after) == 0 && after.arrivals == reading->arrivals;
    if (!loss)
        place->node = look->call.sp ? find_node(look, undisturbed) : find_kernel_node(look);
    struct books_account *account = watched_account(look->watcher, thread);
    if (loss || (thread->lacks_stack && time_sheet_stands(&thread->sheet, reading)))
        account->wait_loss = loss == LOSS_CODE_REPLACED ? LOSS_NONE : loss; /* as in an exec */
    thread->lacks_stack = undisturbed && (loss == LOSS_ROWS_LATE || loss == LOSS_CODE_REPLACED);
    if (undisturbed)
        *reading = after;
    return undisturbed ? SEEN_BLOCKED : SEEN_WAKING;
}

/* The figures of a thread that was born during the recording count from zero. One that is older is
 * taken to have been, since the start, as it is now. */
static void begin(struct look *look, struct sheet_reading reading)
{
    const struct watcher *watcher = look->watcher;
    const struct books_account *account = watched_account(watcher, look->thread);
    uint64_t start_ns = registry_start_ns(watcher->intake->books, account);
    if (start_ns == account->start_ns &&
        (start_ns > watcher->intake->start_ns || watcher->context->from_birth))
        reading = (struct sheet_reading){0};
    reading.time_ns = intake_time(watcher->intake, start_ns);
    time_sheet_init(&look->thread->sheet, watcher->shared.period_ns, reading);
    look->thread->begun = true;
}

static void retry_stack(struct look *look, struct sheet_reading reading)
{
    struct address_space *space = look->watched->process.space;
    struct sheet_place place, *wait = time_sheet_wait(&look->thread->sheet);
    if (space)
        address_space_update(space);
    look->thread->lacks_stack = wait != NULL;
    if (wait && !(space && space->awaits_rows) && observe(look, &reading, &place) == SEEN_BLOCKED)
        *wait = place;
}

/* Until a thread has a sample, its time in the run queue may have no stack to go to. */
static uint32_t find_unseen_node(const struct look *look)
{
    struct store *store = look->watcher->intake->store;
    uint32_t account = look->thread->account;
    uint32_t frame = balance_reason_frame(&store->profile, BALANCE_UNSEEN);
    uint32_t root =
        profile_intern_node(&store->profile, account, PROFILE_NONE, store->unsampled_frame);
    return frame == PROFILE_NONE || root == PROFILE_NONE
               ? PROFILE_NONE
               : profile_intern_node(&store->profile, account, root, frame);
}

static void take_look(struct look *look, struct sheet_reading reading)
{
    struct watched_thread *thread = look->thread;
    bool first = !thread->begun, was_asleep = thread->sheet.asleep;
    if (!first && time_sheet_stands(&thread->sheet, &reading)) {
        /* The figures show a waking only later. For a thread that wakes often, that adds up. */
        if (was_asleep && thread->syscall >= 0 &&
            procfs_reread_syscall(thread->syscall, &look->call) == 0 && look->call.running)
            time_sheet_wake(&thread->sheet);
        time_sheet_hold(&thread->sheet, reading.time_ns);
        struct sheet_place *wait = time_sheet_wait(&thread->sheet);
        if (thread->lacks_stack)
            retry_stack(look, reading);
        else if (wait && !wait->labels && look->watched->has_markers)
            wait->labels = read_labels(look); /* they may not have been readable before */
        return;
    }
    struct sheet_place place;
    enum sighting sighting = observe(look, &reading, &place);
    if (first)
        begin(look, reading);
    /* The figures of one that is in the run queue lack its time there. */
    watched_account(look->watcher, thread)->read_until_ns =
        sighting == SEEN_RUNNING ? thread->sheet.last.time_ns : reading.time_ns;
    time_sheet_advance(&thread->sheet, reading, sighting, place);
    if (place.node == PROFILE_NONE && thread->sheet.last_seen.node == PROFILE_NONE &&
        !thread->lacks_stack)
        thread->sheet.last_seen.node = find_unseen_node(look);
    if (sighting == SEEN_RUNNING && !thread->has_switches && !thread->sheet.waits)
        thread->has_switches = read_switches(look->watched, thread, &thread->switches);
    /* One that has woken only once is not worth reading for long. */
    bool lively = sighting != SEEN_BLOCKED || (!first && !was_asleep) ||
                  thread->hot_until_ns > reading.time_ns;
    thread->hot_until_ns = reading.time_ns + (lively  ? HOT_NS
                                              : first ? 0
                                                      : 3 * look->watcher->shared.period_ns);
}

bool watched_thread_look(struct watcher *watcher, struct watched_process *watched,
                         struct watched_thread *thread)
{
    struct look look = {watcher, watched, thread};
    struct sheet_reading reading;
    uint64_t cpu_ns = thread->sheet.last.cpu_ns;
    int result = read_figures(&look, &reading);
    if (result == 0 && !thread->zombie)
        take_look(&look, reading);
    if (result == -EMFILE || result == -ENFILE)
        watched_account(watcher, thread)->wait_loss = LOSS_DESCRIPTOR_LIMIT;
    watched->known_ns += thread->sheet.last.cpu_ns - cpu_ns;
    if (thread->schedstat >= watcher->descriptor_limit)
        cleanup_close(&thread->schedstat);
    if (thread->syscall >= watcher->descriptor_limit || thread->hot_until_ns <= reading.time_ns)
        cleanup_close(&thread->syscall);
    return result != -ESRCH && !thread->zombie;
}
