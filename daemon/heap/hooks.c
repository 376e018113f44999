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
#define FIRST_SURVEY_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_SURVEY_PAUSE_NS (5 * NS_PER_S)
#define ROWS_PATIENCE_NS (50 * NS_PER_MS)
#define SEARCH_SLICE_NS (2 * NS_PER_MS)
#define SETTLING_SEARCH_NS (20 * NS_PER_MS)
#define SEARCH_PAUSE_NS (10 * NS_PER_MS)
#define ENDING_PATIENCE_NS (2 * NS_PER_S)
enum {
    QUICK_TRIES = 40,
    PATCH_ROUNDS = 8,   /* each one stops a thread */
    SURVEY_SHARE = 500, /* surveys take at most one part in so many of the time */
    THREAD_RECORD_BYTES = 2048,
};

struct hooks *hooks_create(struct hooks_context *context, struct process *process, uint32_t owner)
{
    struct hooks *hooks = calloc(1, sizeof *hooks);
    if (hooks)
        *hooks = (struct hooks){context, process, owner,
                                .link = {process, context->tracer, .needs = CALLS_OF_HOOKS}};
    return hooks;
}

static void end(struct hooks *hooks)
{
    if (hooks->memory)
        munmap(TAKE(hooks->memory), HEAP_SHARED_BYTES);
    shared_close(&hooks->shared);
    hooks->phase = HOOKS_ENDED;
}

void hooks_destroy(struct hooks *hooks)
{
    tracer_cancel(hooks->context->tracer, hooks);
    link_deinit(&hooks->link);
    end(hooks);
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

static void try_later(struct hooks *hooks)
{
    uint64_t pause_ns = ++hooks->setbacks < QUICK_TRIES ? RETRY_NS : hooks->setbacks * RETRY_NS / 4;
    hooks->retry_ns = clock_now_ns() + MIN(pause_ns, LONGEST_RETRY_NS);
}

/* Takes a failure of the agent or of ptrace. */
static void handle_failure(struct hooks *hooks, int failure)
{
    if (failure == -EAGAIN || failure == -ENOEXEC || hooks->phase != HOOKS_WAITING) {
        try_later(hooks);
        return;
    }
    admission_explain(&hooks->link, failure, &hooks->error);
    char *remedy = strchr(hooks->error.message, ';');
    if (remedy && strstr(remedy, "--engine bpf"))
        *remedy = '\0'; /* it would not help */
    hooks->failure = failure;
    end(hooks);
}

static void request(struct hooks *hooks, struct agent_call call)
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
        handle_failure(hooks, result);
}

static int find_allocator(struct hooks *hooks)
{
    AUTO(libraries_deinit) struct libraries libraries = {0};
    int result =
        hooks->loader_found ? 0 : loader_find(hooks->process, &hooks->loader, &hooks->error);
    if (result < 0)
        return result;
    hooks->loader_found = true;
    loader_list(&hooks->loader, hooks->process, &libraries);
    /* A program that is no longer young is in dlopen, and not being loaded. */
    bool young = hooks->process->cpu_ns < NS_PER_S;
    if (!libraries.settled && young)
        return -EAGAIN;
    result = allocator_find(&libraries, &hooks->allocator, &hooks->error);
    return result == -EAGAIN && libraries.settled && hooks->setbacks > QUICK_TRIES
               ? error_set(&hooks->error, -ENOEXEC, "none of its libraries has a malloc")
               : result;
}

static void set_up(struct hooks *hooks)
{
    int result = hooks->allocator.symbols.count ? 0 : find_allocator(hooks);
    if (result < 0 && result != -EAGAIN) {
        hooks->failure = result;
        end(hooks);
        return;
    }
    hooks->session = link_new_session_id();
    struct procfs_status status;
    struct agent_call call = {AGENT_HEAP_SETUP};
    shared_close(&hooks->shared);
    result = result ?: admission_check(&hooks->link, seccomp_can_read(), &status);
    if (result == 0) {
        hooks->out_of_reach |= status.uids[3] != geteuid();
        hooks->is_contained = status.inner_pid != hooks->process->pid;
        call.setup.view_bytes = shared_view_bytes(hooks->process->space);
        call.setup.clock_gettime = hooks->link.placement.clock_gettime;
        if (hooks->link.placement.state != PLACEMENT_NONE && !hooks->out_of_reach)
            result = shared_create(&hooks->shared, &call);
    }
    if (result < 0)
        handle_failure(hooks, result);
    else
        request(hooks, call);
}

/* Where the C library keeps a thread's id. Its record begins at the thread pointer if that points
 * to itself, and otherwise ends there. */
static int64_t find_tid_offset(const struct process *process, const struct link_call *call)
{
    AUTO_CLOSE int dir = procfs_open_thread(process->dir, call->request.tid);
    struct procfs_status status;
    uint64_t first = 0;
    if (dir < 0 || procfs_status(dir, &status) < 0)
        return 0;
    process_peek(process, call->thread_pointer, &first, sizeof first);
    int64_t step = first == call->thread_pointer ? 8 : -8;
    for (int64_t offset = step; llabs(offset) < THREAD_RECORD_BYTES; offset += step) {
        int32_t word;
        if (!process_peek(process, call->thread_pointer + offset, &word, sizeof word))
            break;
        if (word == status.inner_pid)
            return offset;
    }
    return 0;
}

static void ask_for_rows(struct hooks *hooks)
{
    struct process *process = hooks->process;
    process_refresh(process); /* for the agent's mapping */
    process_ask_for_main_rows(process);
    struct mapping *agent = address_space_find(process->space, hooks->link.placement.base);
    if (agent)
        address_space_use(process->space, agent);
    hooks->deadline_ns = clock_now_ns() + ROWS_PATIENCE_NS;
}

static int begin_session(struct hooks *hooks, const struct link_call *call)
{
    const struct allocator *allocator = &hooks->allocator;
    const struct process *process = hooks->process;
    hooks->shared.address = call->reply.address;
    hooks->memory = shared_map_after(&hooks->shared, HEAP_SHARED_BYTES);
    if (!hooks->memory)
        return errno == EFBIG ? -EFBIG : -ENOMEM;
    struct heap_settings *settings = &hooks->memory->settings;
    *settings = (struct heap_settings){.inner_start = allocator->inner_start,
                                       .inner_bytes = allocator->inner_bytes,
                                       .debug = hooks->loader.debug,
                                       .loader_lock = hooks->loader.lock,
                                       .main_stack_low = process->main_stack.low,
                                       .main_stack_high = process->main_stack.high,
                                       .tid_offset = find_tid_offset(process, call)};
    memcpy(settings->real, allocator->real, sizeof settings->real);
    hooks->phase = hooks->stopping ? HOOKS_RETIRING : HOOKS_GOING_IN;
    hooks->tries = 0;
    if (!hooks->stopping)
        ask_for_rows(hooks);
    return 0;
}

static void setup_over(struct hooks *hooks, const struct link_call *call)
{
    int result = call->result;
    if (result == 0 && !call->maps)
        result = hooks->shared.control ? begin_session(hooks, call) : -EPROTO;
    hooks->out_of_reach |= result == -ENOENT;
    if ((result == -ENOENT || result == -ETIMEDOUT) && ++hooks->tries < QUICK_TRIES)
        return;
    if (result < 0)
        handle_failure(hooks, result);
}

/* Sends the agent a list of the words that are to change. Returns whether all is as it should be.
 */
static bool patch(struct hooks *hooks, bool may_call)
{
    struct process *process = hooks->process;
    AUTO(libraries_deinit) struct libraries libraries = {0};
    struct survey survey = {0};
    if (!hooks->replacements.list.count &&
        !replacements_read(&hooks->replacements, process, &hooks->allocator,
                           hooks->link.placement.base, hooks->stopping)) {
        hooks->replacements.list.count = 0;
        try_later(hooks);
        return false;
    }
    loader_list(&hooks->loader, process, &libraries);
    survey_take(&survey, process, &libraries, &hooks->allocator, &hooks->replacements);
    hooks->misses_frees = survey.has_frees || libraries.partial;
    hooks->misses_later_libraries =
        survey.count && survey.items[0].address == hooks->allocator.symbols.items[0].patch.address;
    uint32_t count = 0;
    ARRAY_EACH (each, &survey) /* filters were not asked about code that is writable */
        if (!(hooks->link.safe_filters && each->protection & PROT_EXEC))
            hooks->memory->patches[count++] = *each;
    hooks->memory->patch_count = count;
    ARRAY_FREE(&survey);
    /* The first call is needed in any case: it begins the agent's session. */
    bool done = !count && (hooks->tries || hooks->phase != HOOKS_GOING_IN);
    if (!done && may_call)
        request(hooks, (struct agent_call){AGENT_HEAP_PATCH});
    return done;
}

static void go_in(struct hooks *hooks, uint64_t now_ns)
{
    bool may_call = hooks->tries < PATCH_ROUNDS;
    /* Without rows, every stack would be copied. */
    shared_publish(&hooks->shared, hooks->process);
    if (hooks->process->space->awaits_rows && now_ns < hooks->deadline_ns) {
        hooks->retry_ns = now_ns + NS_PER_MS;
        return;
    }
    if (!patch(hooks, may_call) && may_call)
        return;
    hooks->memory->interval_bytes = hooks->context->interval_bytes;
    hooks->phase = HOOKS_SAMPLING;
    hooks->has_sampled = true;
    stray_registers_begin(hooks, now_ns);
    hooks->drained_ns = now_ns;
    hooks->survey_pause_ns = FIRST_SURVEY_PAUSE_NS;
    hooks->retry_ns = now_ns + FIRST_SURVEY_PAUSE_NS;
    hooks->tries = 0;
}

/* The program may copy an old pointer into a variable, or a binding may have been under way. */
static void survey_again(struct hooks *hooks, uint64_t now_ns)
{
    struct process *process = hooks->process;
    struct procfs_status status;
    if (process->cpu_ns == hooks->surveyed_cpu_ns)
        return;
    hooks->surveyed_cpu_ns = process->cpu_ns;
    if (procfs_status(process->view, &status) == 0 && !link_filters_are_safe(&hooks->link, &status))
        placement_forbid_syscalls(process, &hooks->link.placement);
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    if (patch(hooks, hooks->tries < PATCH_ROUNDS))
        hooks->tries = 0;
    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    audit_blocks(hooks);
    if (hooks->misses_frees)
        tally_doubt_all(&hooks->context->tally, hooks->owner);
    hooks->survey_pause_ns = MIN(2 * hooks->survey_pause_ns, LONGEST_SURVEY_PAUSE_NS);
    hooks->retry_ns = now_ns + MAX(hooks->survey_pause_ns, cost_ns * SURVEY_SHARE);
}

static void call_over(struct hooks *hooks, const struct link_call *call)
{
    if (call->request.call.operation == AGENT_HEAP_SETUP) {
        setup_over(hooks, call);
    } else if (call->result < 0) {
        try_later(hooks);
    } else if (call->request.call.operation == AGENT_HEAP_RETIRE) {
        end(hooks);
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
        set_up(hooks);
    else if (hooks->phase == HOOKS_GOING_IN)
        go_in(hooks, now_ns);
    else if (hooks->phase == HOOKS_SAMPLING)
        survey_again(hooks, now_ns);
    if (hooks->phase == HOOKS_COMING_OUT && (hooks->tries > 4 * PATCH_ROUNDS || patch(hooks, true)))
        hooks->phase = HOOKS_RETIRING;
    if (hooks->phase == HOOKS_RETIRING)
        request(hooks, (struct agent_call){AGENT_HEAP_RETIRE});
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
        end(hooks);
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
