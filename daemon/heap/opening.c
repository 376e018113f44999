/* Finds a process's allocator, and gives its hooks their session and shared memory. */
#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/admission.h"
#include "daemon/heap/hooks.h"

#define ROWS_PATIENCE_NS (50 * NS_PER_MS)
#define THREAD_RECORD_BYTES 2048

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
    return result == -EAGAIN && libraries.settled && hooks->setbacks > HOOKS_QUICK_TRIES
               ? error_set(&hooks->error, -ENOEXEC, "none of its libraries has a malloc")
               : result;
}

void opening_begin(struct hooks *hooks)
{
    int result = hooks->allocator.symbols.count ? 0 : find_allocator(hooks);
    if (result < 0 && result != -EAGAIN) {
        hooks->failure = result;
        hooks_end(hooks);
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
        hooks_fail(hooks, result);
    else
        hooks_request(hooks, call);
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

void opening_over(struct hooks *hooks, const struct link_call *call)
{
    int result = call->result;
    if (result == 0 && !call->maps)
        result = hooks->shared.control ? begin_session(hooks, call) : -EPROTO;
    hooks->out_of_reach |= result == -ENOENT;
    if ((result == -ENOENT || result == -ETIMEDOUT) && ++hooks->tries < HOOKS_QUICK_TRIES)
        return;
    if (result < 0)
        hooks_fail(hooks, result);
}
