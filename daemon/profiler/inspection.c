#include "daemon/profiler/inspection.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/recording/live_stack.h"
#include "daemon/recording/registry.h"
#include "daemon/target/cgroup.h"
#include "daemon/target/transfer.h"
#include "daemon/wall/balance.h"
#include "daemon/wall/glimpse.h"
#include ARCH_HEADER(daemon/engine/bpf/registers)

#define PATIENCE_NS (3 * NS_PER_S)
#define WATCH_NS NS_PER_S
#define CALM_NS (10 * NS_PER_MS)
#define STOP_TRIES 3 /* a thread may be met in the agent's code, which no walk gets past */

struct subject {
    struct inspection *inspection;
    struct process *process;
    const struct thread *thread;
    const char *state;
    struct glimpse *glimpse;
    uint32_t stops;
    uint64_t switches, cpu_ns; /* when it was first seen to run since it last blocked */
    bool transfers;            /* it has been seen blocked in a call that a stop would cut short */
    bool stopping, lacks_rows, done;
};

struct inspection {
    struct tracer *tracer;
    enum scope_kind scope;
    bool kernel_frames;
    uint64_t deadline_ns;
    struct store store;
    struct books books;
    struct intake intake;
    struct roster roster;
    struct live_walker walker;
    ARRAY(struct subject) subjects;
};

static void record(struct subject *subject, uint32_t node)
{
    struct inspection *self = subject->inspection;
    store_keep(&self->store, TIMED_MARKER,
               &(struct profile_marker){
                   .thread = subject->thread->account,
                   .name = string_pool_intern(&self->store.profile.strings, subject->state),
                   .node = node});
    subject->done = true;
}

static void record_excuse(struct subject *subject, const char *reason)
{
    struct profile *profile = &subject->inspection->store.profile;
    uint32_t frame = balance_reason_frame(profile, reason);
    record(subject, frame == PROFILE_NONE ? frame
                                          : profile_intern_node(profile, subject->thread->account,
                                                                PROFILE_NONE, frame));
}

/* After an exec, even a lone pc may be that of a program which the user may not trace. */
static void record_stack(struct subject *subject)
{
    struct inspection *self = subject->inspection;
    if (!process_image_stands(subject->process)) {
        record_excuse(subject, books_loss_reason(LOSS_CODE_REPLACED));
        return;
    }
    uint32_t node;
    store_locate(&self->store, subject->thread->account, subject->process->space,
                 self->intake.stack, NULL, &node);
    record(subject, node);
}

/* Returns whether the intake's stack is as whole as it is going to be. */
static bool walk(struct subject *subject, const struct registers *registers,
                 const struct walk_memory *copy)
{
    struct inspection *self = subject->inspection;
    live_stack_walk_copy(&self->walker, subject->process, registers, copy);
    subject->lacks_rows = self->intake.stack->cut == LOSS_ROWS_LATE;
    return !subject->lacks_rows || clock_now_ns() >= self->deadline_ns;
}

static void walk_running(struct subject *subject, const struct registers *registers,
                         const struct walk_memory *copy)
{
    subject->state = "running";
    if (walk(subject, registers, copy) &&
        (subject->inspection->intake.stack->cut == LOSS_NONE || ++subject->stops == STOP_TRIES))
        record_stack(subject);
}

static void refuse_stop(struct subject *subject)
{
    AUTO_CLOSE int dir = procfs_open_thread(subject->process->dir, subject->thread->tid);
    struct procfs_status status = {0};
    procfs_status(dir, &status);
    record_excuse(subject, books_loss_reason(status.tracer ? LOSS_TRACED : LOSS_DENIED));
}

static void visit(void *context, const struct thread_stop *stop, int failure)
{
    struct subject *subject = context;
    AUTO_CLOSE int dir = procfs_open_thread(subject->process->dir, subject->thread->tid);
    subject->stopping = false;
    if (failure && failure != -EAGAIN)
        refuse_stop(subject);
    if (!stop || dir < 0)
        return;
    struct saved_registers saved; /* ptrace's registers begin with these */
    memcpy(&saved, &stop->registers, sizeof saved);
    struct registers registers = saved_registers_for_walker(&saved);
    walk_running(subject, &registers, NULL);
}

static const char *state_name(char state)
{
    switch (state) {
    case 'S':
    case 'I':
        return "sleeping";
    case 'D':
        return "uninterruptible";
    case 'T':
        return "stopped";
    case 't':
        return "traced";
    default:
        return "running";
    }
}

static struct procfs_schedstat figures_of(int schedstat)
{
    struct procfs_schedstat stat = {0};
    procfs_reread_schedstat(schedstat, &stat);
    return stat;
}

/* A stop cuts a transfer short, and not every kind can be mended. A thread that is in one keeps
 * blocking in it, and can be read then. So it has to run for a while without blocking, or else to
 * be watched for long without being seen in one. */
static bool may_stop(struct subject *subject, int dir, uint64_t cpu_ns)
{
    struct procfs_status status;
    if (subject->transfers || procfs_status(dir, &status) < 0)
        return false;
    bool has_run = subject->cpu_ns && cpu_ns > subject->cpu_ns;
    if (!subject->cpu_ns || status.voluntary_switches != subject->switches) {
        subject->switches = status.voluntary_switches;
        subject->cpu_ns = cpu_ns;
    }
    uint64_t watched_ns = clock_now_ns() + PATIENCE_NS - subject->inspection->deadline_ns;
    return cpu_ns >= subject->cpu_ns + CALM_NS || (has_run && watched_ns >= WATCH_NS);
}

static void approach(struct subject *subject, int dir, uint64_t cpu_ns)
{
    pid_t tid = subject->thread->tid;
    subject->state = state_name('R');
    subject->glimpse = subject->glimpse ?: glimpse_create(tid);
    if (!subject->glimpse && may_stop(subject, dir, cpu_ns))
        subject->stopping = tracer_request(subject->inspection->tracer, subject->process->pid, tid,
                                           visit, subject) == 0;
}

static void inspect(struct subject *subject)
{
    struct inspection *self = subject->inspection;
    struct process *process = subject->process;
    pid_t tid = subject->thread->tid;
    AUTO_CLOSE int dir = procfs_open_thread(process->dir, tid);
    AUTO_CLOSE int schedstat = procfs_open_thread_file(process->dir, tid, "schedstat");
    struct procfs_schedstat figures = figures_of(schedstat);
    struct registers registers;
    struct walk_memory copy;
    struct procfs_stat stat;
    struct procfs_syscall call;
    if (dir < 0 || procfs_thread_stat(process->dir, tid, &stat) < 0 || stat.exiting) {
        subject->done = true;
        return;
    }
    subject->state = state_name(stat.state);
    if (process->memory < 0 || procfs_syscall(dir, &call) < 0) {
        record_excuse(subject, books_loss_reason(process->refused ?: LOSS_DENIED));
    } else if (stat.kernel_thread) {
        record_excuse(subject, "kernel");
    } else if (subject->glimpse && glimpse_read(subject->glimpse, &registers, &copy)) {
        walk_running(subject, &registers, &copy);
        glimpse_destroy(TAKE(subject->glimpse));
    } else if (call.running) {
        approach(subject, dir, figures.cpu_ns);
    } else if (stat.state != 'R') {
        subject->transfers |= transfer_stop_effect(&call) == STOP_CUTS_TRANSFER;
        registers = live_stack_registers(call.sp, call.pc);
        bool walked = walk(subject, &registers, NULL);
        if (self->kernel_frames)
            live_stack_add_kernel_frames(&self->walker, process, tid);
        if (walked && figures_of(schedstat).arrivals == figures.arrivals)
            record_stack(subject);
    }
}

static bool awaits_rows(const struct subject *subject)
{
    if (subject->lacks_rows)
        address_space_update(subject->process->space);
    return subject->lacks_rows && subject->process->space->awaits_rows;
}

bool inspection_step(struct inspection *self)
{
    bool done = true, overdue = clock_now_ns() >= self->deadline_ns;
    ARRAY_EACH (subject, &self->subjects) {
        if (!subject->done && !subject->stopping && (overdue || !awaits_rows(subject))) {
            inspect(subject);
            tracer_linger(self->tracer);
        }
        if (!subject->done && overdue) {
            tracer_cancel(self->tracer, subject);
            record_excuse(subject, "could not be read in time");
        }
        if (subject->done)
            glimpse_destroy(TAKE(subject->glimpse));
        done &= subject->done;
    }
    return done;
}

static int list_scope(struct inspection *self, const struct scope *scope, struct error *error)
{
    if (scope->kind == SCOPE_ALL)
        return error_set(error, -EINVAL,
                         "stacks are not taken of the whole machine; attach a process, a cgroup "
                         "or a unit, with --paused if you like");
    struct cgroup_place place;
    int result = scope->kind == SCOPE_UNIT ? cgroup_find_unit(scope->name, &place, error)
                                           : cgroup_find(scope->name, &place, error);
    if (result < 0)
        return result;
    pid_list pids = {0};
    result = books_add_process(&self->books, 0, 0) == PROFILE_NONE
                 ? -ENOMEM
                 : cgroup_processes(&place, &pids);
    if (result == 0)
        self->books.processes.items[0].name =
            string_pool_intern(&self->store.profile.strings, scope->name);
    ARRAY_EACH (pid, &pids)
        if (*pid != getpid())
            roster_add(&self->roster, *pid, NULL, false);
    ARRAY_FREE(&pids);
    return result < 0 ? error_system(error, result, "cannot list %s", scope->name) : 0;
}

static int begin(struct inspection *self, const struct target_info *target, struct error *error)
{
    if (store_init(&self->store, SIZE_MAX) < 0 ||
        intake_init(&self->intake, &self->store, &self->books, clock_now_ns()) < 0)
        return error_system(error, -ENOMEM, "cannot take the stacks");
    self->store.profile.recording = (struct profile_recording){
        .start_unix_ns = clock_read_ns(CLOCK_REALTIME), .period_ns = NS_PER_S};
    int result = self->scope == SCOPE_PROCESS
                     ? roster_start(&self->roster, target->pid, false, error)
                     : list_scope(self, &target->scope, error);
    if (result < 0)
        return result;
    ARRAY_EACH (process, &self->roster.processes) {
        if ((*process)->memory < 0)
            process_open(*process, NULL);
        ARRAY_EACH (thread, &(*process)->threads)
            if (ARRAY_PUSH(&self->subjects, (struct subject){self, *process, *thread}) < 0)
                return error_system(error, -ENOMEM, "cannot take the stacks");
    }
    /* CPU time is no part of this, not even of children that have ended just now. */
    self->roster.context.closed = true;
    ARRAY_EACH (each, &self->books.processes)
        each->reaped_ns = 0;
    self->deadline_ns = clock_now_ns() + PATIENCE_NS;
    return 0;
}

int inspection_create(const struct recording_services *services, const struct target_info *target,
                      struct credentials owner, struct inspection **result, struct error *error)
{
    struct inspection *self = malloc(sizeof *self);
    if (!self)
        return error_system(error, -ENOMEM, "cannot take the stacks");
    *self = (struct inspection){services->tracer, target->scope.kind, target->defaults.kernel,
                                .roster.context = {.owner = owner,
                                                   .modules = services->modules,
                                                   .books = &self->books,
                                                   .strings = &self->store.profile.strings,
                                                   .children = target->defaults.children},
                                .walker = {&self->intake}};
    int failure = begin(self, target, error);
    if (failure < 0)
        inspection_destroy(self);
    else
        *result = self;
    return failure;
}

void inspection_destroy(struct inspection *self)
{
    ARRAY_EACH (subject, &self->subjects)
        glimpse_destroy(subject->glimpse);
    ARRAY_FREE(&self->subjects);
    live_walker_deinit(&self->walker);
    intake_deinit(&self->intake);
    roster_deinit(&self->roster);
    books_deinit(&self->books);
    store_deinit(&self->store);
    free(self);
}

int inspection_copy(const struct inspection *self, struct profile *copy, image_list *images)
{
    return image_list_copy(images, &self->store.images)
               ?: profile_copy(copy, &self->store.profile)
               ?: books_reconcile(&self->books, copy, PROFILE_NONE)
               ?: registry_fill(&self->books, self->scope, self->intake.start_ns, copy);
}
