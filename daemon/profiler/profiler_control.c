/* The jobs that change a target: its old recording closes, and then a new one may begin. */
#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/profiler/targets.h"

#define START_PATIENCE_NS NS_PER_S
enum {
    MAX_TARGETS = 1000,
    MAX_RECORDINGS = 4000
};

enum action {
    ACTION_ATTACH,
    ACTION_START,
    ACTION_STOP,
    ACTION_DETACH,
    ACTION_RESET
};

struct task {
    struct job job;
    struct profiler *profiler;
    struct error *error;
    uint32_t target;
    uint64_t deadline_ns;
    enum action action;
    struct attach_request request;
    bool begins;
    struct recording *begun;
    int failure;
};

static int check_process(const struct task *task, int dir)
{
    pid_t pid = task->request.pid;
    struct procfs_status status;
    int result = dir < 0 ? dir : procfs_status(dir, &status);
    if (result == -ESRCH)
        return error_set(task->error, result, "no such process: %d", pid);
    if (result < 0)
        return error_system(task->error, result, "cannot read /proc/%d", pid);
    if (status.tgid != pid)
        return error_set(task->error, -EINVAL, "%d is a thread; attach to its process, %d", pid,
                         status.tgid);
    if (pid == getpid())
        return error_set(
            task->error, -EINVAL,
            "%d is this profd, which cannot stop its own threads; use `profd attach -d`", pid);
    return 0;
}

static bool is_same_target(const struct target *target, const struct attach_request *request)
{
    const struct scope *scope = &target->info.scope;
    if (target->info.kept || request->kept)
        return false;
    if (scope->kind == SCOPE_PROCESS)
        return target->info.pid == request->pid;
    return scope->kind == request->scope.kind && !strcmp(scope->name, request->scope.name) &&
           target->owner.uid == request->owner.uid;
}

static int add_target(struct task *task)
{
    struct profiler *profiler = task->profiler;
    const struct scope *scope = &task->request.scope;
    bool scoped = scope->kind != SCOPE_PROCESS;
    pid_t pid = scoped ? SCOPE_FIRST_PID + (pid_t)profiler->last_id + 1 : task->request.pid;
    /* A scope never exits, so it lasts as long as this process. */
    AUTO_CLOSE int dir = procfs_open(scoped ? getpid() : pid);
    int result = scoped ? 0 : check_process(task, dir);
    if (result < 0)
        return result;
    ARRAY_EACH (target, &profiler->targets) {
        if (!is_same_target(target, &task->request))
            continue;
        if (target->changer)
            return JOB_AGAIN;
        targets_update_state(profiler, target);
        if (scoped && target->info.state != TARGET_DETACHED)
            return error_set(
                task->error, -EEXIST,
                "profd is attached to %s already; `profctl start` begins a new recording",
                scope->name);
        if (target->dir >= 0 && target->info.state != TARGET_DETACHED)
            return error_set(
                task->error, -EEXIST,
                "process %d is attached already; `profctl start` begins a new recording", pid);
        if (target->dir >= 0 && target->owner.uid == task->request.owner.uid)
            task->target = target->info.id;
    }
    if (task->target)
        return 0;
    if (profiler->targets.count == MAX_TARGETS)
        return error_set(
            task->error, -ENOSPC,
            "the daemon holds %d targets, its limit; `profctl reset` forgets those that are done",
            MAX_TARGETS);
    struct target target = {.info = {++profiler->last_id, pid, task->request.owner.uid,
                                     .state = TARGET_DETACHED, .scope = *scope,
                                     .kept = task->request.kept},
                            .dir = dir,
                            .is_new = true};
    if (ARRAY_PUSH(&profiler->targets, target) < 0)
        return error_system(task->error, -ENOMEM, "cannot add a target");
    take_fd(&dir);
    task->target = target.info.id;

    return 0;
}

/* Decides what follows the old recording, and stops that. */
static int plan(struct task *task, struct target *target)
{
    struct recording *last = targets_find_recording(task->profiler, task->target, NULL);
    targets_update_state(task->profiler, target);
    if (task->action == ACTION_START && target->dir < 0)
        return error_set(task->error, -ESRCH,
                         "process %d has exited; its recordings can still be read",
                         target->info.pid);
    if (task->action == ACTION_START && target->info.state == TARGET_DETACHED)
        return error_set(task->error, -ENOTCONN, "process %d is detached; use `profd attach %d`",
                         target->info.pid, target->info.pid);
    if (task->action == ACTION_ATTACH) {
        target->owner = task->request.owner;
        target->info.defaults = task->request.sampling;
    }
    task->begins = task->action == ACTION_ATTACH || task->action == ACTION_START;
    if (task->begins && task->profiler->collector.recordings.count >= MAX_RECORDINGS)
        return error_set(task->error, -ENOSPC,
                         "the daemon holds %d recordings, its limit; `profctl reset` discards them",
                         MAX_RECORDINGS);
    if (task->action == ACTION_RESET && target->info.state == TARGET_SAMPLING && target->dir >= 0) {
        task->begins = true;
        task->request.sampling = last->engine_context.sampling;
    }
    task->request.pid = target->info.pid;
    task->request.scope = target->info.scope;
    task->request.owner = target->owner;
    if (last)
        recording_stop(last);
    return 0;
}

static int begin_recording(struct task *task, struct target *target)
{
    struct collector *collector = &task->profiler->collector;
    if (ARRAY_RESERVE(&collector->recordings, collector->recordings.count + 1) < 0)
        return error_system(task->error, -ENOMEM, "cannot begin a recording");
    struct recording *recording = NULL;
    int result = recording_create(&collector->services, &task->request, &recording, task->error);
    if (result < 0)
        return result;
    /* The recording found its process by pid, which was this one's if this one is still there.
     * The caller's own child keeps its pid until it is waited for. */
    struct procfs_stat stat;
    if (!task->request.from_birth && procfs_stat(target->dir, &stat) < 0)
        result = error_set(task->error, -ESRCH, "process %d has exited", target->info.pid);
    if (result < 0 || task->request.paused) {
        recording_destroy(recording);
        return result;
    }
    recording->target = task->target;
    collector->recordings.items[collector->recordings.count++] = task->begun = recording;
    task->deadline_ns = clock_now_ns() + START_PATIENCE_NS;
    return JOB_AGAIN;
}

/* Waits until the new recording samples, or has failed and is cleared away. */
static int await_start(struct task *task)
{
    struct recording *recording = task->begun;
    const struct engine *engine = recording->engine;
    if (recording->phase == RECORDING_RUNNING && engine->phase == ENGINE_FAILED) {
        task->failure = error_set(task->error, engine->failure, "%s", engine->error.message);
        recording_stop(recording);
    }
    if (!task->failure && (task->failure = heap_failure(recording->heap, task->error)))
        recording_stop(recording);
    if (!task->failure)
        return engine && (engine->phase == ENGINE_LOADING || ((engine->phase == ENGINE_STARTING ||
                                                               heap_is_starting(recording->heap)) &&
                                                              clock_now_ns() < task->deadline_ns))
                   ? JOB_AGAIN
                   : 0;
    if (recording->phase != RECORDING_CLOSED)
        return JOB_AGAIN;
    collector_discard(&task->profiler->collector, recording);
    return task->failure;
}

static int carry_out(struct task *task, struct target *target)
{
    if (task->begun)
        return await_start(task);
    struct recording *last = targets_find_recording(task->profiler, task->target, NULL);
    if (last && last->phase != RECORDING_CLOSED)
        return JOB_AGAIN;
    for (; last && task->action == ACTION_RESET;
         last = targets_find_recording(task->profiler, task->target, NULL))
        collector_discard(&task->profiler->collector, last);
    return task->begins ? begin_recording(task, target) : 0;
}

static int change(struct collector *collector, struct job *job)
{
    (void)collector;
    struct task *task = (struct task *)job;
    int result = task->action == ACTION_ATTACH && !task->target ? add_target(task) : 0;
    if (result != 0)
        return result;
    struct target *target = targets_find(task->profiler, task->target);
    if (!target)
        return targets_missing(task->error);
    if (target->changer && target->changer != task)
        return JOB_AGAIN;
    if (!target->changer)
        result = plan(task, target);
    target->changer = task;
    if (result == 0)
        result = carry_out(task, target);
    if (result == JOB_AGAIN)
        return result;

    target->changer = NULL;
    if (result == 0 && (task->action == ACTION_ATTACH || task->action == ACTION_DETACH))
        target->info.state = task->action == ACTION_ATTACH ? TARGET_STOPPED : TARGET_DETACHED;
    targets_update_state(task->profiler, target);
    bool done = target->info.state == TARGET_DETACHED || target->info.state == TARGET_EXITED;
    bool failed = result < 0 && target->is_new;
    target->is_new = false;
    if (failed || (done && !targets_find_recording(task->profiler, task->target, NULL)))
        targets_remove(task->profiler, target);
    return result;
}

static int submit(struct profiler *profiler, struct task *task, struct error *error)
{
    task->job.run = change;
    task->profiler = profiler;
    task->error = error;
    return collector_submit(&profiler->collector, &task->job);
}

int profiler_attach(struct profiler *profiler, const struct attach_request *request,
                    uint32_t *target, struct error *error)
{
    struct task task = {.action = ACTION_ATTACH, .request = *request};
    int result = submit(profiler, &task, error);
    *target = task.target;
    return result;
}

int profiler_start(struct profiler *profiler, uint32_t target, const struct sampling *sampling,
                   const char *title, struct error *error)
{
    struct task task = {.action = ACTION_START,
                        .target = target,
                        .request = {.sampling = *sampling, .title = title}};
    return submit(profiler, &task, error);
}

int profiler_stop(struct profiler *profiler, uint32_t target, struct error *error)
{
    return submit(profiler, &(struct task){.action = ACTION_STOP, .target = target}, error);
}

int profiler_detach(struct profiler *profiler, uint32_t target, struct error *error)
{
    return submit(profiler, &(struct task){.action = ACTION_DETACH, .target = target}, error);
}

int profiler_reset(struct profiler *profiler, uint32_t target, struct error *error)
{
    return submit(profiler, &(struct task){.action = ACTION_RESET, .target = target}, error);
}
