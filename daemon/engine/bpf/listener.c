/* Turns the kernel's events into entries of the census, the books and the store. */
#include <string.h>

#include "common/base/clock.h"
#include "daemon/engine/bpf/state.h"
#include "daemon/markers/markers.h"

/* What stands in for the user's stack where there is none. */
static const char *const LABELS[] = {
    [SAMPLE_IN_EXEC] = "[exec]",
    [SAMPLE_IN_EXIT] = "[exit]",
    [SAMPLE_KERNEL_ONLY] = "[kernel]",
};

/* Of the agent's code, only the heap hooks run on the program's stacks. */
static bool is_in_signal_engine(const struct bpf_engine *self, const struct member *member,
                                const struct event_sample *sample)
{
    if (!sample->stack_bytes || self->census.context->has_hooks)
        return false;
    const struct mapping *mapping = address_space_find(member->space, sample->registers.ip);
    return mapping && mapping->image && !strcmp(mapping->image->path, MODULE_CACHE_AGENT);
}

/* Outermost first, under `label` unless that is NULL. Returns how many. */
static uint32_t name_inner_frames(struct bpf_engine *self, const struct event_sample *sample,
                                  const char *label, uint32_t *frames)
{
    struct profile *profile = bpf_engine_profile(self);
    uint32_t count = 0;
    if (label)
        frames[count++] = profile_intern_label(profile, label, FUNCTION_NAMED);
    /* A return address is moved back into its call, which may be the last of its function. */
    for (uint32_t i = sample->kernel_count; i-- > 0;)
        frames[count++] =
            kernel_symbols_frame(&self->loader.symbols, profile, sample->kernel[i] - (i > 0));
    return count;
}

static void store_sample(struct bpf_engine *self, struct member *member,
                         struct member_thread *thread, const struct event_sample *sample,
                         uint32_t periods)
{
    uint32_t frames[EVENT_KERNEL_FRAMES + 1], state = sample->event.state;
    const char *label = state < LENGTH(LABELS) ? LABELS[state] : NULL;
    bool in_agent = is_in_signal_engine(self, member, sample);
    struct raw_sample raw = {
        .time_ns = sample->event.time_ns,
        .periods = periods,
        .end = WALK_ROOT,
        .stack = sample->stack_bytes && !in_agent ? sample->stack : NULL,
        .copy = {saved_registers_for_walker(&sample->registers), sample->stack_address,
                 sample->stack_bytes, .interrupted = true,
                 .capped = sample->event.state == SAMPLE_CAPPED},
        .other = sample->other,
        .inner_frames = frames,
        .inner_count =
            name_inner_frames(self, sample, in_agent ? MODULE_CACHE_AGENT : label, frames),
        .labels =
            markers_labels(self->context->markers, member->pid, thread->tid, sample->event.time_ns),
    };
    intake_add_in(self->context->intake, member->space ?: self->no_code, thread->account,
                  stack_memo_in(&thread->memo, member->space_serial), &raw);
}

static void take_sample(struct bpf_engine *self, struct member *member,
                        const struct event_sample *sample)
{
    const struct event *event = &sample->event;
    struct census *census = &self->census;
    struct member_thread *thread =
        census_charge(census, member, event->tid, event->cpu_ns, event->time_ns);
    if (!thread || census_account(census, member, thread, event->name) == PROFILE_NONE)
        return;
    census->context->books->accounts.items[thread->account].start_ns = event->start_ns;
    if (member->ending_ns)
        census_end(census, member, false);
    uint32_t periods =
        weigher_weigh(&census->weigher, &thread->balance, event->cpu_ns, event->time_ns);
    if (!periods)
        return;
    if (sample->stack_bytes)
        census_check_code(census, member, sample->registers.ip);
    bool denied = event->state == SAMPLE_DENIED || (member->denied && sample->stack_bytes);
    if (denied || event->state == SAMPLE_32_BIT)
        books_claim(census->context->books, thread->account, denied ? LOSS_DENIED : LOSS_32_BIT, 1,
                    periods * census->weigher.period_ns);
    else
        store_sample(self, member, thread, sample, periods);
}

static void book_loss(struct census *census, struct member *member, pid_t tid, uint32_t count)
{
    struct member_thread *thread = census_thread(member, tid);
    if (!thread)
        return;
    char name[EVENT_NAME_BYTES];
    memcpy(name, thread->name[0] ? thread->name : member->name, sizeof name);
    if (census_account(census, member, thread, name) == PROFILE_NONE)
        return;
    uint64_t time_ns = count * census->weigher.period_ns;
    thread->balance.paid_ns += time_ns; /* or its next sample would stand for these */
    books_claim(census->context->books, thread->account, LOSS_RING_FULL, count, time_ns);
}

/* Whose time they were is not known, so they are only counted, under the target. */
static void book_unowned_loss(struct census *census, uint32_t count)
{
    uint32_t account = count ? books_others(census->context->books, 0) : PROFILE_NONE;
    if (account != PROFILE_NONE)
        books_claim(census->context->books, account, LOSS_RING_FULL, count, 0);
}

/* For a process that has just come. A loss that is older than that waits for a birth in vain. */
static void book_early_losses(struct bpf_engine *self, struct member *member)
{
    size_t count = 0;
    ARRAY_EACH (loss, &self->early_losses) {
        if (loss->reported_ns < member->since_ns)
            book_unowned_loss(&self->census, loss->count);
        else if (loss->thread.pid == member->pid)
            book_loss(&self->census, member, loss->thread.tid, loss->count);
        else
            self->early_losses.items[count++] = *loss;
    }
    self->early_losses.count = count;
}

static void take_fork(struct bpf_engine *self, const struct event_arrival *fork)
{
    struct census *census = &self->census;
    struct member *child = census_add(census, fork->event.pid, fork->parent_pid, PROFILE_NONE);
    const struct member *parent = census_find(census, fork->parent_pid);
    if (!child)
        return;
    child->since_ns = fork->event.time_ns;
    census_name(census, child, fork->event.name, NULL);
    book_early_losses(self, child);
    if (!parent) { /* it was born into the cgroup */
        census_read_code(census, child);
        return;
    }
    census_inherit_code(child, parent);
    struct books_process *records = census->context->books->processes.items;
    records[child->record].command = records[parent->record].command;
}

static void take_exec(struct bpf_engine *self, struct member *member, const struct event_exec *exec)
{
    char command[EVENT_COMMAND_BYTES + 1];
    size_t length = exec->command_bytes;
    memcpy(command, exec->command, length);
    while (length && !command[length - 1])
        length--;
    for (char *gap = command; (gap = memchr(gap, '\0', command + length - gap));)
        *gap = ' ';
    command[length] = '\0';
    census_name(&self->census, member, exec->event.name, command);
}

/* If it has gone before it could be read, what it did since it came is still in the events. */
static void take_arrival(struct bpf_engine *self, const struct event *event)
{
    struct member *member = coverage_adopt(self, event->pid);
    if (!member && (member = census_add(&self->census, event->pid, 0, PROFILE_NONE)))
        census_name(&self->census, member, event->name, NULL);
    if (!member)
        return;
    census_begin_at(member, event);
    book_early_losses(self, member);
}

static void take_event(void *context, const struct event *event)
{
    struct bpf_engine *self = context;
    struct member *member = census_find(&self->census, event->pid);
    if (member && event->time_ns < member->since_ns)
        return;
    if (event->kind == EVENT_FORK) {
        take_fork(self, (const struct event_arrival *)event);
        return;
    }
    if (event->kind == EVENT_JOINED) {
        take_arrival(self, event);
        return;
    }
    if (!member) {
        /* Its birth was lost. It counts from now on. */
        if (event->kind == EVENT_SAMPLE && self->lost_others)
            coverage_adopt(self, event->pid);
        return;
    }
    if (event->kind == EVENT_EXIT && event->state != EXIT_OTHERS_LIVE)
        markers_depart(self->context->markers, member->pid, event->time_ns, member->space);
    if (event->kind == EVENT_SAMPLE)
        take_sample(self, member, (const struct event_sample *)event);
    else if (event->kind == EVENT_EXEC)
        take_exec(self, member, (const struct event_exec *)event);
    else if (event->kind == EVENT_EXIT)
        census_exit(&self->census, member, event);
    else
        census_leave(&self->census, member, event);
}

static void take_change(void *context, const struct code_change *change)
{
    struct bpf_engine *self = context;
    struct member *member = census_find(&self->census, change->pid);
    if (member && change->exec)
        markers_depart(self->context->markers, member->pid, change->time_ns, member->space);
    if (member && !member->ended)
        census_change_code(&self->census, member, change);
}

static void take_loss(void *context, struct thread_id id, uint32_t count)
{
    struct bpf_engine *self = context;
    struct member *member = census_find(&self->census, id.pid);
    struct early_loss early = {id, count, clock_now_ns()};
    if (member)
        book_loss(&self->census, member, id.tid, count);
    else if (self->early_losses.count >= LOSSES_MAX || ARRAY_PUSH(&self->early_losses, early) < 0)
        book_unowned_loss(&self->census, count);
}

struct probe_report listener_drain(struct bpf_engine *self)
{
    struct probe_listener listener = {take_event, take_change, take_loss, self};
    struct probe_report report = probe_drain(self->loader.probe, &listener);
    book_unowned_loss(&self->census, report.counters.lost_unowned - self->lost_unowned);
    self->lost_unowned = report.counters.lost_unowned;
    return report;
}
