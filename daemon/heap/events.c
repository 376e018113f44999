/* The collector's end of the hooks' rings. */
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/record_reader.h"
#include "daemon/heap/hooks.h"
#include "daemon/target/kernel.h"
#include "daemon/target/shared_counter.h"

#define SIZE_MAX_BYTES (UINT64_C(1) << 52)
enum {
    MAX_THREAD_IDS = 1 << 16
};

struct drain {
    struct hooks *hooks;
    uint64_t now_ns;
    int64_t unix_offset_ns;
    bool has_scanned;
};

/* The system's clock may have been set meanwhile. */
static uint64_t time_of(const struct drain *drain, const struct heap_event *event)
{
    uint64_t time_ns = event->unix_ns - drain->unix_offset_ns;
    bool plausible =
        time_ns + KERNEL_TICK_MAX_NS >= drain->hooks->drained_ns && time_ns <= drain->now_ns;
    return plausible ? time_ns : drain->now_ns;
}

/* Lists the threads by the ids that they have in their own PID namespace. */
static void list_threads(struct hooks *hooks)
{
    struct process *process = hooks->process;
    process_scan(process, clock_now_ns());
    ARRAY_EACH (each, &process->threads) {
        pid_t tid = (*each)->tid;
        struct procfs_status status = {.inner_pid = tid};
        if (hooks->is_contained) {
            AUTO_CLOSE int dir = procfs_open_thread(process->dir, tid);
            if (dir < 0 || procfs_status(dir, &status) < 0)
                continue;
        }
        map_put(&hooks->threads, status.inner_pid, tid);
    }
}

/* NULL for one that has ended without being seen. */
static struct thread *find_thread(struct drain *drain, int64_t id)
{
    struct hooks *hooks = drain->hooks;
    if (hooks->threads.count > MAX_THREAD_IDS)
        map_deinit(&hooks->threads);
    if (id && map_get(&hooks->threads, id) == MAP_ABSENT && !drain->has_scanned) {
        drain->has_scanned = true;
        list_threads(hooks);
    }
    uint32_t tid = map_get(&hooks->threads, id);
    return tid == MAP_ABSENT ? NULL : process_find_thread(hooks->process, (pid_t)tid);
}

static void deliver(struct intake *intake, const struct stack_request *request, uint32_t node,
                    enum loss cut)
{
    (void)intake, (void)cut;
    tally_place(request->context, request->key, node);
}

static bool take_allocation(struct drain *drain, const struct heap_event *event, const void *stack,
                            size_t stack_bytes)
{
    struct hooks *hooks = drain->hooks;
    struct hooks_context *context = hooks->context;
    struct process *process = hooks->process;
    struct stack_request request = {deliver, &context->tally,
                                    .key = tally_key(hooks->owner, event->serial)};
    struct raw_sample sample;
    if (!record_read(stack, stack_bytes, &sample) || event->place >= HEAP_PLACES ||
        event->size_bytes - 1 >= SIZE_MAX_BYTES || event->interval_bytes - 1 >= SIZE_MAX_BYTES)
        return false;
    sample.time_ns = time_of(drain, event);
    sample.periods = 0;
    sample.request = &request;
    struct thread *thread = find_thread(drain, event->tid);
    struct thread unseen = {
        .account = thread ? 0 : books_others(process->context->books, process->record)};
    if (unseen.account == PROFILE_NONE || !tally_add(&context->tally, request.key, event->place,
                                                     intake_time(context->intake, sample.time_ns),
                                                     event->size_bytes, event->interval_bytes))
        return false;
    if (hooks->misses_frees || hooks->strays.verdict == STRAYS_FOUND)
        context->tally.blocks.items[context->tally.blocks.count - 1].doubtful = true;
    context->widest_interval_bytes = MAX(context->widest_interval_bytes, event->interval_bytes);
    intake_add(context->intake, process, thread ?: &unseen, &sample);
    ARRAY_FREE(&unseen.memo.entries);
    return true;
}

static bool take_free(struct hooks *hooks, struct early_free release)
{
    return tally_free(&hooks->context->tally, release.key,
                      intake_time(hooks->context->intake, release.time_ns), release.unseen);
}

static bool take_event(void *context, const void *record, size_t bytes)
{
    struct drain *drain = context;
    struct hooks *hooks = drain->hooks;
    struct heap_event event;
    if (bytes < sizeof event)
        return false;
    memcpy(&event, record, sizeof event);
    atomic_signal_fence(memory_order_seq_cst); /* what is checked is this copy */
    if (event.kind == HEAP_ALLOCATED)
        return take_allocation(drain, &event, (const char *)record + sizeof event,
                               bytes - sizeof event);
    struct early_free release = {tally_key(hooks->owner, event.serial), time_of(drain, &event),
                                 event.kind == HEAP_REUSED};
    return event.kind <= HEAP_REUSED &&
           (take_free(hooks, release) || ARRAY_PUSH(&hooks->early_frees, release) == 0);
}

/* A free that was left over from the last drain has had its chance by now. */
static void match_early_frees(struct hooks *hooks, size_t left_over)
{
    size_t kept = 0;
    for (size_t i = 0; i < hooks->early_frees.count; i++) {
        struct early_free release = hooks->early_frees.items[i];
        if (!take_free(hooks, release) && i >= left_over)
            hooks->early_frees.items[kept++] = release;
    }
    hooks->early_frees.count = kept;
}

void events_drain(struct hooks *hooks)
{
    struct hooks_context *context = hooks->context;
    struct heap_shared *memory = hooks->memory;
    struct drain drain = {hooks, clock_now_ns()};
    drain.unix_offset_ns = (int64_t)(clock_read_ns(CLOCK_REALTIME) - drain.now_ns);
    size_t left_over = hooks->early_frees.count;
    /* Read first: the allocation that such a free belongs to is in a ring by then. */
    bool lost_frees = shared_counter_step(&hooks->lost_frees, memory->lost_frees, UINT64_MAX);
    bool sound = true;
    for (int i = 0; i < HEAP_RING_COUNT; i++) {
        struct ring_reader *reader = &hooks->readers[i];
        record_drain(&memory->rings[i].ring, reader, context->intake, take_event, &drain);
        sound &= !reader->damage_count;
        reader->damage_count = 0;
        if (hooks->process->caller)
            tracer_poll(context->tracer);
    }
    match_early_frees(hooks, left_over);
    hooks->drained_ns = drain.now_ns;
    context->lost_count +=
        shared_counter_step(&hooks->lost_count, memory->lost_count, SIZE_MAX_BYTES);
    context->lost_bytes +=
        shared_counter_step(&hooks->lost_bytes, memory->lost_bytes, SIZE_MAX_BYTES);
    context->damaged |= !sound;
    if (lost_frees || !sound)
        events_reconcile(hooks);
}

void events_reconcile(struct hooks *hooks)
{
    struct tally *tally = &hooks->context->tally;
    uint64_t time_ns = intake_time(hooks->context->intake, clock_now_ns());
    for (size_t i = tally->blocks.count; i-- > 0;) {
        const struct tally_block *block = &tally->blocks.items[i];
        if (tally_owner(block) == hooks->owner &&
            tally_key(hooks->owner, hooks->memory->serials[block->place]) != block->key)
            tally_free(tally, block->key, time_ns, false);
    }
}
