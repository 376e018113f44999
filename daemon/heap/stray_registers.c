/* A compiler may load the address of free once, before a loop, and keep it in a register. So each
 * thread that is older than the hooks is stopped once, to see those that outlast a call. */
#include "common/base/clock.h"
#include "daemon/engine/signal/admission.h"
#include "daemon/engine/signal/hijack.h"
#include "daemon/heap/hooks.h"

enum {
    STACK_BYTES = 64 << 10
};

static void take_match(void *context, uint64_t address, const struct replacement *replacement)
{
    (void)address;
    ((struct strays *)context)->on_stack |= replacement_frees(replacement);
}

static void visit(void *context, const struct thread_stop *stop, int failure)
{
    struct hooks *hooks = context;
    struct stopped_thread thread = {hooks->process, .tid = hooks->asked_tid, .stop = stop};
    (void)failure;
    hooks->asked_tid = 0;
    if (!stop || hooks->phase != HOOKS_SAMPLING)
        return;
    /* The registers may be a stub's, so it gets another first try. */
    if (hijack_pc(&thread) - hooks->link.placement.base < AGENT_TEXT_BYTES) {
        map_set(&hooks->old_threads, thread.tid, 0);
        hooks->ask_ns = clock_now_ns() + NS_PER_MS;
        return;
    }
    map_remove(&hooks->old_threads, thread.tid);
    const uint64_t values[] = {PRESERVED_REGISTERS(&stop->registers)};
    for (size_t i = 0; i < LENGTH(values); i++)
        if (replacement_frees(replacements_find(&hooks->replacements, values[i])))
            hooks_take_stray(hooks);
    /* Where the functions that it is in have put their callers' registers. */
    uint64_t sp = hijack_sp(&thread);
    uint64_t end = process_stack(hooks->process, sp, hijack_thread_pointer(&thread)).high;
    replacements_scan(&hooks->replacements, hooks->process, sp,
                      end < sp + STACK_BYTES ? end : sp + STACK_BYTES, take_match, &hooks->strays);
}

void stray_registers_begin(struct hooks *hooks, uint64_t now_ns)
{
    process_scan(hooks->process, now_ns);
    ARRAY_EACH (thread, &hooks->process->threads)
        map_put(&hooks->old_threads, (*thread)->tid, 0);
}

bool stray_registers_attend(struct hooks *hooks)
{
    struct process *process = hooks->process;
    if (hooks->asked_tid || !hooks->old_threads.count || hooks->strays.verdict == STRAYS_FOUND)
        return hooks->asked_tid;
    if (clock_now_ns() < hooks->ask_ns)
        return true;
    ARRAY_EACH (each, &process->threads) {
        const struct thread *thread = *each;
        struct observation seen;
        /* After a first try, only when it has run: before that it has freed nothing. */
        uint32_t tried_scan = map_get(&hooks->old_threads, thread->tid);
        if (tried_scan == MAP_ABSENT ||
            (tried_scan && (!thread->advanced_ns || tried_scan == thread->seen_scan + 1)) ||
            !admission_observe(process, thread, &seen))
            continue;
        map_set(&hooks->old_threads, thread->tid, thread->seen_scan + 1);
        /* A timeout that has only just begun may begin again. */
        enum stop_effect least = thread->advanced_ns ? STOP_RESTARTS_TIMEOUT : STOP_RUNNING;
        if (seen.effect >= least && link_filters_are_safe(&hooks->link, &seen.status) &&
            tracer_request(hooks->context->tracer, process->pid, thread->tid, visit, hooks) == 0) {
            hooks->asked_tid = thread->tid;
            return true;
        }
    }
    return false;
}
