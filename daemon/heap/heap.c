#include "daemon/heap/heap.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/heap/hooks.h"

enum {
    MAX_REMARKS = 8,
    BLOCKS_PER_DOUBLING = 1024, /* at the memory cap */
    MAX_DOUBLINGS = 16,
};

struct heap {
    struct hooks_context hooks;
    struct roster *roster; /* NULL once it has gone */
    uint64_t asked_interval_bytes;
    bool from_birth, stopping, has_sampled;
    bool dropped_may_have_strays; /* a process that has gone, whose blocks stay live */
    pid_t target;
    uint32_t last_owner;
    size_t roomy_blocks; /* how many were live when there last was room */
    int failure;
    struct error error;
    ARRAY(struct error) remarks;
};

int heap_create(const struct engine_context *context, struct heap **result, struct error *error)
{
    uint64_t interval_bytes = context->sampling.heap_interval_bytes;
    if (!interval_bytes)
        return 0;
    if (context->scope.kind != SCOPE_PROCESS)
        return error_set(error, -EINVAL,
                         "--heap puts hooks into a process, so it needs a pid; add --children for "
                         "its descendants");
    struct heap *heap = calloc(1, sizeof *heap);
    if (!heap)
        return error_system(error, -ENOMEM, "cannot begin to sample the heap");
    *heap = (struct heap){
        {context->tracer, context->intake, {context->intake->store}, interval_bytes},
        context->roster,
        interval_bytes,
        context->from_birth,
        .target = context->roster->processes.items[0]->pid,
    };
    context->roster->context.has_hooks = true;
    *result = heap;
    return 0;
}

static void remark(struct heap *heap, const struct error *text)
{
    ARRAY_EACH (known, &heap->remarks)
        if (strcmp(known->message, text->message) == 0)
            return;
    if (heap->remarks.count < MAX_REMARKS)
        ARRAY_PUSH(&heap->remarks, *text);
}

static void take_news(struct heap *heap, struct hooks *hooks)
{
    const struct process *process = hooks->process;
    const char *name = process->stat.name, *allocator = hooks->allocator.name;
    struct error text;
    if (hooks->failure && hooks->owner == 1 && process->pid == heap->target && !heap->from_birth)
        heap->failure =
            error_set(&heap->error, hooks->failure, "cannot sample the heap of process %d: %s",
                      process->pid, hooks->error.message);
    if (hooks->failure) {
        error_set(&text, 0, "The heap of %s is not sampled: %s.", name, hooks->error.message);
        remark(heap, &text);
    }
    hooks->failure = 0;
    if (!hooks->has_sampled)
        return;
    hooks->has_sampled = false;
    heap->has_sampled = true;
    if (hooks->allocator.hides_new) {
        error_set(&text, 0, "C++ new is not sampled in %s: %s has its own, which cannot be hooked.",
                  name, allocator);
        remark(heap, &text);
    }
    if (hooks->loader.is_musl) {
        error_set(&text, 0,
                  "What musl allocates for %s, as in strdup, is not sampled: it calls its "
                  "allocator directly.",
                  name);
        remark(heap, &text);
    }
    if (hooks->misses_later_libraries) {
        error_set(&text, 0,
                  "The symbols of %s could not be changed in %s, so a function's first calls, and "
                  "those of a new library, are missed for some seconds.",
                  allocator, name);
        remark(heap, &text);
    }
}

static bool may_have_strays(const struct hooks *hooks)
{
    return hooks && (hooks->strays.on_stack || (hooks->strays.listed && !hooks->strays.verdict));
}

static void drop_hooks(struct heap *heap, struct process *process)
{
    struct hooks *hooks = TAKE(process->heap_state);
    struct tally *tally = &heap->hooks.tally;
    if (!hooks)
        return;
    if (hooks->phase == HOOKS_SAMPLING) {
        events_drain(hooks);
        events_reconcile(hooks);
        if (process->fate == PROCESS_GONE || process->stat.exiting)
            tally_leave_behind(tally, hooks->owner);
        else if (process_image_stands(process))
            tally_doubt_all(tally, hooks->owner); /* it has shut this user out */
        else
            tally_free_all(tally, hooks->owner, intake_time(heap->hooks.intake, clock_now_ns()));
    }
    heap->dropped_may_have_strays |= may_have_strays(hooks);
    hooks_destroy(hooks);
}

void heap_let_go(struct heap *heap)
{
    if (!heap || !heap->roster)
        return;
    ARRAY_EACH (process, &heap->roster->processes)
        drop_hooks(heap, *process);
    intake_retry(heap->hooks.intake, true);
    heap->roster = NULL;
}

void heap_destroy(struct heap *heap)
{
    if (!heap)
        return;
    heap_let_go(heap);
    tally_deinit(&heap->hooks.tally);
    ARRAY_FREE(&heap->remarks);
    free(heap);
}

/* At the memory cap the live blocks level off, since ever fewer are sampled. */
static void fit_interval(struct heap *heap)
{
    const struct tally *tally = &heap->hooks.tally;
    if (tally->store->room == ROOM_PLENTY || tally->blocks.count < heap->roomy_blocks)
        heap->roomy_blocks = tally->blocks.count;
    size_t doublings = (tally->blocks.count - heap->roomy_blocks) / BLOCKS_PER_DOUBLING;
    heap->hooks.interval_bytes = heap->asked_interval_bytes << MIN(doublings, MAX_DOUBLINGS);
}

void heap_drain(struct heap *heap)
{
    if (!heap)
        return;
    ARRAY_EACH (each, &heap->roster->processes) {
        struct hooks *hooks = (*each)->heap_state;
        if ((*each)->fate != PROCESS_LIVE)
            drop_hooks(heap, *each);
        else if (hooks && hooks->phase == HOOKS_SAMPLING)
            events_drain(hooks);
    }
    fit_interval(heap);
}

void heap_settle(struct heap *heap)
{
    if (!heap)
        return;
    ARRAY_EACH (each, &heap->roster->processes) {
        struct hooks *hooks = (*each)->heap_state;
        if (hooks && hooks->phase == HOOKS_SAMPLING)
            hooks_settle(hooks);
    }
}

uint64_t heap_attend(struct heap *heap, uint64_t now_ns)
{
    uint64_t delay_ns = UINT64_MAX;
    if (!heap)
        return delay_ns;
    ARRAY_EACH (each, &heap->roster->processes) {
        struct process *process = *each;
        if (process->fate != PROCESS_LIVE || process->memory < 0)
            continue;
        if (!process->heap_state && !heap->stopping)
            process->heap_state = hooks_create(&heap->hooks, process, ++heap->last_owner);
        struct hooks *hooks = process->heap_state;
        if (!hooks)
            continue;
        uint64_t wanted_ns = hooks_attend(hooks, now_ns);
        delay_ns = MIN(delay_ns, wanted_ns);
        take_news(heap, hooks);
        if (hooks->link.calls.count || hooks->asked_tid)
            tracer_poll(heap->hooks.tracer);
    }
    return delay_ns;
}

void heap_stop(struct heap *heap)
{
    if (!heap)
        return;
    heap->stopping = true;
    ARRAY_EACH (process, &heap->roster->processes)
        if ((*process)->heap_state)
            hooks_stop((*process)->heap_state);
}

void heap_cut(struct heap *heap, struct cut *cut)
{
    if (!heap)
        return;
    struct hooks_context *context = &heap->hooks;
    tally_cut(&context->tally, cut);
    context->widest_interval_bytes = context->lost_count = context->lost_bytes = 0;
    context->damaged = heap->dropped_may_have_strays = false;
}

bool heap_is_starting(const struct heap *heap)
{
    const struct process *target =
        heap && heap->roster ? roster_find(heap->roster, heap->target) : NULL;
    const struct hooks *hooks = target ? target->heap_state : NULL;
    return target && target->memory >= 0 && !heap->stopping &&
           (!hooks || hooks->phase < HOOKS_SAMPLING);
}

bool heap_has_stopped(const struct heap *heap)
{
    if (!heap)
        return true;
    ARRAY_EACH (process, &heap->roster->processes) {
        const struct hooks *hooks = (*process)->heap_state;
        if (hooks && hooks->phase != HOOKS_ENDED)
            return false;
    }
    return true;
}

int heap_failure(const struct heap *heap, struct error *error)
{
    return heap && heap->failure ? error_set(error, heap->failure, "%s", heap->error.message) : 0;
}

size_t heap_bytes(const struct heap *heap)
{
    return heap ? sizeof *heap + tally_bytes(&heap->hooks.tally) : 0;
}

static bool any_may_have_strays(const struct heap *heap)
{
    for (size_t i = 0; heap->roster && i < heap->roster->processes.count; i++)
        if (may_have_strays(heap->roster->processes.items[i]->heap_state))
            return true;
    return heap->dropped_may_have_strays;
}

static int explain(const struct heap *heap, struct profile *copy)
{
    const struct hooks_context *hooks = &heap->hooks;
    int result = 0;
    ARRAY_EACH (text, &heap->remarks)
        result |= profile_add_note(copy, "%s", text->message);
    if (!heap->has_sampled && !heap->remarks.count)
        result |= profile_add_note(
            copy, "The heap was not sampled: the program was too brief, or was stopped, or had no "
                  "thread that could be interrupted without harm.");
    if (hooks->widest_interval_bytes > heap->asked_interval_bytes)
        result |=
            profile_add_note(copy,
                             "To keep up, profd sampled the heap as rarely as every %" PRIu64
                             " KB at times. The estimates are coarser for that, but not lower.",
                             hooks->widest_interval_bytes >> 10);
    if (hooks->lost_count)
        result |= profile_add_note(copy,
                                   "%" PRIu64 " sampled allocations, for about %" PRIu64
                                   " MB, found no room and are missing; try a larger --heap=BYTES.",
                                   hooks->lost_count, (hooks->lost_bytes >> 20) + 1);
    if (hooks->damaged)
        result |= profile_add_note(
            copy, "The program wrote over the heap hooks' records, so allocations are missing.");
    if (copy->recording.heap_doubtful_bytes)
        result |= profile_add_note(
            copy, "The program can free memory past the hooks, as through a pointer to free that "
                  "it saved before they went in. `profd run --heap` is there before it can.");
    else if (any_may_have_strays(heap))
        result |= profile_add_note(
            copy,
            "A pointer to free from before the hooks went in may lie on a stack, or in memory "
            "that is not searched yet. What is freed through one goes past the hooks, and "
            "may show as live.");
    return result ? -ENOMEM : 0;
}

int heap_copy(const struct heap *heap, bool rows, struct profile *copy)
{
    if (!heap)
        return 0;
    copy->recording.heap_interval_bytes = heap->has_sampled ? heap->asked_interval_bytes : 0;
    return tally_copy(&heap->hooks.tally, rows, copy) ?: explain(heap, copy);
}
