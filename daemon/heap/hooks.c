/* The hooks' phases, and their calls to the agent. */
#include "daemon/heap/hooks.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/admission.h"

#define RETRY_NS (500 * NS_PER_US)
#define LONGEST_RETRY_NS (200 * NS_PER_MS)
#define SEARCH_SLICE_NS (2 * NS_PER_MS)
#define SETTLING_SEARCH_NS (20 * NS_PER_MS)
#define SEARCH_PAUSE_NS (10 * NS_PER_MS)
#define ENDING_PATIENCE_NS (2 * NS_PER_S)

struct hooks *hooks_create(struct hooks_context *context, struct process *process, uint32_t owner)
{
    struct hooks *hooks = calloc(1, sizeof *hooks);
    if (hooks)
        *hooks = (struct hooks){context, process, owner,
                                .link = {process, context->tracer, .needs = CALLS_OF_HOOKS}};
    return hooks;
}

void hooks_end(struct hooks *hooks)
{
    if (hooks->memory)
        munmap(TAKE(hooks->memory), HEAP_SHARED_BYTES);
    shared_close(&hooks->shared);
    hooks->phase = HOOKS_ENDED;
}

void hooks_destroy(struct hooks *hooks)
{
    if (hooks->asked_tid)
        tracer_cancel(hooks->context->tracer, hooks);
    link_deinit(&hooks->link);
    hooks_end(hooks);
    allocator_deinit(&hooks->allocator);
    ARRAY_FREE(&hooks->replacements.list);
    strays_deinit(&hooks->strays);
    map_deinit(&hooks->old_threads);
    ARRAY_FREE(&hooks->early_frees);
    map_deinit(&hooks->threads);
    free(hooks);
}

void hooks_take_stray(struct hooks *hooks)
{
    hooks->strays.verdict = STRAYS_FOUND;
    hooks->search_ns = UINT64_MAX;
    tally_doubt_all(&hooks->context->tally, hooks->owner);
}

static void search(struct hooks *hooks, uint64_t budget_ns)
{
    if (hooks->strays.verdict)
        return;
    bool read = strays_search(&hooks->strays, hooks->process, &hooks->replacements,
                              hooks->link.placement.base, budget_ns);
    hooks->search_ns =
        read && !hooks->strays.verdict ? clock_now_ns() + SEARCH_PAUSE_NS : UINT64_MAX;
    if (hooks->strays.verdict == STRAYS_FOUND)
        hooks_take_stray(hooks);
}

void hooks_settle(struct hooks *hooks)
{
    events_reconcile(hooks);
    audit_blocks(hooks);
    search(hooks, SETTLING_SEARCH_NS);
}

void hooks_stop(struct hooks *hooks)
{
    if (hooks->stopping)
        return;
    if (hooks->phase == HOOKS_SAMPLING) {
        hooks->memory->interval_bytes = 0;
        events_drain(hooks);
        hooks_settle(hooks);
    }
    if (hooks->phase == HOOKS_SAMPLING || hooks->phase == HOOKS_GOING_IN)
        hooks->phase = HOOKS_COMING_OUT;
    hooks->stopping = true;
    hooks->retry_ns = hooks->tries = hooks->setbacks = hooks->replacements.list.count = 0;
    hooks->deadline_ns = clock_now_ns() + ENDING_PATIENCE_NS;
}

void hooks_try_later(struct hooks *hooks)
{
    uint64_t pause_ns =
        ++hooks->setbacks < HOOKS_QUICK_TRIES ? RETRY_NS : hooks->setbacks * RETRY_NS / 4;
    hooks->retry_ns = clock_now_ns() + MIN(pause_ns, LONGEST_RETRY_NS);
}

void hooks_fail(struct hooks *hooks, int failure)
{
    if (failure == -EAGAIN || failure == -ENOEXEC || hooks->phase != HOOKS_WAITING) {
        hooks_try_later(hooks);
        return;
    }
    admission_explain(&hooks->link, failure, &hooks->error);
    char *remedy = strchr(hooks->error.message, ';');
    if (remedy && strstr(remedy, "--engine bpf"))
        *remedy = '\0'; /* it would not help */
    hooks->failure = failure;
    hooks_end(hooks);
}

void hooks_request(struct hooks *hooks, struct agent_call call)
{
    bool is_first = call.operation == AGENT_HEAP_SETUP;
    struct link_request request = {admission_pick_thread(&hooks->link, is_first), call,
                                   .insist = hooks->setbacks > 3};
    request.call.session = hooks->session;
    /* The list of threads may be old, or empty yet. */
    if (!request.tid && hooks->setbacks % 8 == 0)
        process_scan(hooks->process, clock_now_ns());
    request.tid = request.tid ?: admission_pick_thread(&hooks->link, is_first);
    int result = request.tid ? link_request(&hooks->link, &request) : -EAGAIN;
    if (result < 0)
        hooks_fail(hooks, result);
}

static void call_over(struct hooks *hooks, const struct link_call *call)
{
    if (call->request.call.operation == AGENT_HEAP_SETUP) {
        opening_over(hooks, call);
    } else if (call->result < 0) {
        hooks_try_later(hooks);
    } else if (call->request.call.operation == AGENT_HEAP_RETIRE) {
        hooks_end(hooks);
    } else {
        hooks->tries++;
        hooks->setbacks = 0;
        /* To see whether it has worked. */
        hooks->retry_ns = hooks->surveyed_cpu_ns = 0;
    }
}

static uint64_t attend_calls(struct hooks *hooks, uint64_t now_ns)
{
    struct link *link = &hooks->link;
    uint64_t delay_ns = link_poll(link, now_ns);
    struct link_call *call = link->calls.count ? link->calls.items[0] : NULL;
    if (call && link_awaits_answer(call))
        link_answer(call,
                    shared_open(&hooks->shared, hooks->process, call->request.tid,
                                call->reply.result, call->request.call.setup.view_bytes) == 0);
    if (call && call->state == CALL_OVER) {
        struct link_call over = link_take(link, 0);
        call_over(hooks, &over);
    }
    return delay_ns;
}

static void take_step(struct hooks *hooks, uint64_t now_ns)
{
    if (hooks->phase == HOOKS_WAITING)
        opening_begin(hooks);
    else if (hooks->phase == HOOKS_GOING_IN)
        patching_go_in(hooks, now_ns);
    else if (hooks->phase == HOOKS_SAMPLING)
        patching_survey(hooks, now_ns);
    if (hooks->phase == HOOKS_COMING_OUT)
        patching_come_out(hooks);
    if (hooks->phase == HOOKS_RETIRING)
        hooks_request(hooks, (struct agent_call){AGENT_HEAP_RETIRE});
}

uint64_t hooks_attend(struct hooks *hooks, uint64_t now_ns)
{
    uint64_t delay_ns = attend_calls(hooks, now_ns);
    if (hooks->phase == HOOKS_SAMPLING) {
        shared_publish(&hooks->shared, hooks->process);
        if (hooks->memory->interval_bytes != hooks->context->interval_bytes)
            hooks->memory->interval_bytes = hooks->context->interval_bytes;
    }
    if (hooks->link.calls.count)
        return delay_ns;
    /* Hooks that cannot be taken out pass calls on once the shared memory is closed. */
    if (hooks->stopping && (hooks->phase == HOOKS_WAITING || now_ns > hooks->deadline_ns))
        hooks_end(hooks);
    if (hooks->phase == HOOKS_ENDED)
        return UINT64_MAX;
    bool must_wait = link_must_wait(&hooks->link);
    if (now_ns >= hooks->retry_ns && !must_wait)
        take_step(hooks, now_ns);
    if (hooks->link.calls.count)
        return 0;
    if (hooks->phase == HOOKS_SAMPLING && now_ns >= hooks->search_ns)
        search(hooks, SEARCH_SLICE_NS);
    if (hooks->phase == HOOKS_SAMPLING &&
        (must_wait || stray_registers_attend(hooks) || hooks->search_ns != UINT64_MAX))
        return SEARCH_PAUSE_NS;
    if (hooks->phase == HOOKS_SAMPLING || hooks->phase == HOOKS_ENDED)
        return UINT64_MAX;
    return must_wait ? RETRY_NS : hooks->retry_ns - MIN(hooks->retry_ns, now_ns);
}
