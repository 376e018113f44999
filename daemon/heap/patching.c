/* Has the agent lead the program's calls to the hooks, keeps them so, and leads them back. */
#include <sys/mman.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/heap/hooks.h"

#define FIRST_SURVEY_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_SURVEY_PAUSE_NS (5 * NS_PER_S)
enum {
    PATCH_ROUNDS = 8,   /* each one stops a thread */
    SURVEY_SHARE = 500, /* surveys take at most one part in so many of the time */
};

/* Symbols may share their pages with code, as on aarch64. Filters were not asked about code that is
 * writable, and mprotect would turn off its BTI. */
static bool agent_may_write(const struct heap_patch *patch)
{
    return !(patch->protection & PROT_EXEC);
}

/* The allocator is never unloaded, and nothing else writes to its symbols. Returns whether there
 * were any. */
static bool write_from_outside(const struct hooks *hooks, const struct survey *survey)
{
    bool any = false;
    ARRAY_EACH (each, survey) {
        if (agent_may_write(each))
            continue;
        process_poke(hooks->process, each->address, &each->to, sizeof each->to);
        any = true;
    }
    return any;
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
        hooks_try_later(hooks);
        return false;
    }
    loader_list(&hooks->loader, process, &libraries);
    survey_take(&survey, process, &libraries, &hooks->allocator, &hooks->replacements);
    /* A hook knows the function that it stands for only after the agent's first call. */
    bool begun = hooks->tries || hooks->phase != HOOKS_GOING_IN;
    if (begun && may_call && write_from_outside(hooks, &survey))
        survey_take(&survey, process, &libraries, &hooks->allocator, &hooks->replacements);
    hooks->misses_frees = survey.has_frees || libraries.partial;
    hooks->misses_later_libraries =
        survey.count && survey.items[0].address == hooks->allocator.symbols.items[0].patch.address;
    uint32_t count = 0;
    ARRAY_EACH (each, &survey)
        if (agent_may_write(each))
            hooks->memory->patches[count++] = *each;
    hooks->memory->patch_count = count;
    ARRAY_FREE(&survey);
    bool done = begun && !count;
    if (!done && may_call)
        hooks_request(hooks, (struct agent_call){AGENT_HEAP_PATCH});
    return done;
}

void patching_go_in(struct hooks *hooks, uint64_t now_ns)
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
void patching_survey(struct hooks *hooks, uint64_t now_ns)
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

void patching_come_out(struct hooks *hooks)
{
    if (hooks->tries > 4 * PATCH_ROUNDS || patch(hooks, true))
        hooks->phase = HOOKS_RETIRING;
}
