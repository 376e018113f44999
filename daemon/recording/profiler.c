/* Targets, and the jobs that act on them. */
#include "daemon/recording/profiler.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/recording/collector.h"
#include "daemon/recording/snapshot_names.h"

#define START_PATIENCE_NS NS_PER_S
#define ROWS_PATIENCE_NS (5 * NS_PER_S)
enum {
    MAX_TARGETS = 1000,
    MAX_RECORDINGS = 4000
};

struct target {
    struct target_info info;
    struct credentials owner;
    int dir;
    const struct task *holder; /* the job that is changing it; others wait their turn */
};

struct profiler {
    struct collector collector;
    ARRAY(struct target) targets;
    uint32_t last_id;
    struct naming_options naming;
    atomic_bool hurry;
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
    /* Changing a target: its old recording closes, and then a new one may begin. */
    enum action action;
    struct attach_request request;
    bool begins, is_new;
    struct recording *begun;
    int failure;
    /* Reading. */
    const char *uid;
    struct profile *profile;
    image_list images;
    struct naming_reader reader;
    struct profiler_listing *listing;
};

static struct target *find_target(struct profiler *profiler, uint32_t id)
{
    ARRAY_EACH (target, &profiler->targets)
        if (target->info.id == id)
            return target;
    return NULL;
}

static int no_target(const struct task *task)
{
    return error_set(task->error, -ENOENT,
                     "that target has been reset; `profctl list` shows the others");
}

static struct recording *find_recording(struct profiler *profiler, uint32_t target, const char *uid)
{
    for (size_t i = profiler->collector.recordings.count; i-- > 0;) {
        struct recording *recording = profiler->collector.recordings.items[i];
        if (recording->target == target && (!uid || !strcmp(recording->uid, uid)))
            return recording;
    }
    return NULL;
}

static void update_state(struct profiler *profiler, struct target *target)
{
    const struct recording *recording = find_recording(profiler, target->info.id, NULL);
    struct procfs_stat stat = {0};
    int result = target->dir < 0 ? -ESRCH : procfs_stat(target->dir, &stat);
    if (result == 0)
        memcpy(target->info.name, stat.name, sizeof target->info.name);
    if (result == -ESRCH || (stat.state == 'Z' && stat.threads <= 1))
        cleanup_close(&target->dir);
    if (recording && recording->phase == RECORDING_RUNNING)
        target->info.state = TARGET_SAMPLING;
    else if (target->dir < 0)
        target->info.state = TARGET_EXITED;
    else if (target->info.state != TARGET_DETACHED)
        target->info.state = TARGET_STOPPED;
}

static void remove_target(struct profiler *profiler, struct target *target)
{
    cleanup_close(&target->dir);
    size_t after = profiler->targets.items + --profiler->targets.count - target;
    memmove(target, target + 1, after * sizeof *target);
}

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
        if (target->holder)
            return JOB_AGAIN;
        update_state(profiler, target);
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
                                     .state = TARGET_DETACHED, .scope = *scope},
                            .dir = dir};
    if (ARRAY_PUSH(&profiler->targets, target) < 0)
        return error_system(task->error, -ENOMEM, "cannot add a target");
    take_fd(&dir);
    task->target = target.info.id;
    task->is_new = true;
    return 0;
}

/* Decides what follows the old recording, and stops that. */
static int plan(struct task *task, struct target *target)
{
    struct recording *last = find_recording(task->profiler, task->target, NULL);
    update_state(task->profiler, target);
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
    if (!task->failure)
        return engine && (engine->phase == ENGINE_LOADING ||
                          (engine->phase == ENGINE_STARTING && clock_now_ns() < task->deadline_ns))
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
    struct recording *last = find_recording(task->profiler, task->target, NULL);
    if (last && last->phase != RECORDING_CLOSED)
        return JOB_AGAIN;
    for (; last && task->action == ACTION_RESET;
         last = find_recording(task->profiler, task->target, NULL))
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
    struct target *target = find_target(task->profiler, task->target);
    if (!target)
        return no_target(task);
    if (target->holder && target->holder != task)
        return JOB_AGAIN;
    if (!target->holder)
        result = plan(task, target);
    target->holder = task;
    if (result == 0)
        result = carry_out(task, target);
    if (result == JOB_AGAIN)
        return result;

    target->holder = NULL;
    if (result == 0 && (task->action == ACTION_ATTACH || task->action == ACTION_DETACH))
        target->info.state = task->action == ACTION_ATTACH ? TARGET_STOPPED : TARGET_DETACHED;
    update_state(task->profiler, target);
    bool done = target->info.state == TARGET_DETACHED || target->info.state == TARGET_EXITED;
    if ((result < 0 && task->is_new) ||
        (done && !find_recording(task->profiler, task->target, NULL)))
        remove_target(task->profiler, target);
    return result;
}

static int submit(struct profiler *profiler, struct task *task,
                  int (*run)(struct collector *, struct job *), struct error *error)
{
    task->job.run = run;
    task->profiler = profiler;
    task->error = error;
    return collector_submit(&profiler->collector, &task->job);
}

int profiler_attach(struct profiler *profiler, const struct attach_request *request,
                    uint32_t *target, struct error *error)
{
    struct task task = {.action = ACTION_ATTACH, .request = *request};
    int result = submit(profiler, &task, change, error);
    *target = task.target;
    return result;
}

int profiler_start(struct profiler *profiler, uint32_t target, const struct sampling *sampling,
                   const char *title, struct error *error)
{
    struct task task = {.action = ACTION_START,
                        .target = target,
                        .request = {.sampling = *sampling, .title = title}};
    return submit(profiler, &task, change, error);
}

int profiler_stop(struct profiler *profiler, uint32_t target, struct error *error)
{
    return submit(profiler, &(struct task){.action = ACTION_STOP, .target = target}, change, error);
}

int profiler_detach(struct profiler *profiler, uint32_t target, struct error *error)
{
    return submit(profiler, &(struct task){.action = ACTION_DETACH, .target = target}, change,
                  error);
}

int profiler_reset(struct profiler *profiler, uint32_t target, struct error *error)
{
    return submit(profiler, &(struct task){.action = ACTION_RESET, .target = target}, change,
                  error);
}

static int list(struct collector *collector, struct job *job)
{
    struct task *task = (struct task *)job;
    struct profiler_listing *listing = task->listing;
    if (ARRAY_RESERVE(&listing->targets, task->profiler->targets.count) < 0 ||
        ARRAY_RESERVE(&listing->recordings, collector->recordings.count) < 0)
        return -ENOMEM;
    ARRAY_EACH (each, &collector->recordings) {
        struct recording *recording = *each;
        recording_settle(recording);
        struct recording_info info = {.target = recording->target,
                                      .sampled_ns = recording->books.sampled_ns};
        memcpy(info.uid, recording->uid, sizeof info.uid);
        if (recording_copy(recording, false, &info.ledger) < 0)
            return -ENOMEM;
        listing->recordings.items[listing->recordings.count++] = info;
    }
    ARRAY_EACH (target, &task->profiler->targets) {
        update_state(task->profiler, target);
        if (!target->holder || !target->holder->is_new)
            listing->targets.items[listing->targets.count++] = target->info;
    }
    return 0;
}

int profiler_list(struct profiler *profiler, struct profiler_listing *listing, struct error *error)
{
    *listing = (struct profiler_listing){0};
    int result = submit(profiler, &(struct task){.listing = listing}, list, error);
    if (result == 0)
        return 0;
    profiler_listing_deinit(listing);
    return error_system(error, result, "cannot list the recordings");
}

void profiler_listing_deinit(struct profiler_listing *listing)
{
    ARRAY_EACH (recording, &listing->recordings)
        profile_deinit(&recording->ledger);
    ARRAY_FREE(&listing->recordings);
    ARRAY_FREE(&listing->targets);
}

static int copy(struct collector *collector, struct job *job)
{
    (void)collector;
    struct task *task = (struct task *)job;
    const struct target *target = find_target(task->profiler, task->target);
    if (!target)
        return no_target(task);
    task->reader = (struct naming_reader){target->owner.uid, target->owner.gid};
    struct recording *recording = find_recording(task->profiler, task->target, task->uid);
    if (!recording && task->uid)
        return error_set(task->error, -ENOENT,
                         "no recording has that uid; `profctl list` shows them");
    if (!recording)
        return error_set(task->error, -ENOENT,
                         "nothing has been recorded yet; `profctl start` begins a recording");
    bool patient = clock_now_ns() < task->deadline_ns;
    if (!recording->intake.waiting.count || !patient)
        recording_settle(recording);
    if (recording->intake.waiting.count && patient)
        return JOB_AGAIN;
    if (image_list_copy(&task->images, &recording->store.images) < 0 ||
        recording_copy(recording, true, task->profile) < 0)
        return error_system(task->error, -ENOMEM, "cannot copy the recording");
    return 0;
}

int profiler_snapshot(struct profiler *profiler, uint32_t target, const char *uid,
                      struct profile *profile, struct error *error)
{
    *profile = (struct profile){0};
    struct task task = {.target = target,
                        .uid = uid,
                        .profile = profile,
                        .deadline_ns = clock_now_ns() + ROWS_PATIENCE_NS};
    int result = submit(profiler, &task, copy, error);
    struct naming_options naming = profiler->naming;
    naming.reader = &task.reader;
    if (result == 0 && snapshot_names_apply(profile, &task.images, &naming) < 0) {
        profile_deinit(profile);
        result = error_system(error, -ENOMEM, "cannot name the recording's functions");
    }
    image_list_release(&task.images);
    profile_sum_totals(profile);
    return result;
}

int profiler_create(const struct profiler_options *options, struct profiler **result,
                    struct error *error)
{
    AUTO_FREE struct profiler *profiler = calloc(1, sizeof *profiler);
    size_t memory_bytes =
        options && options->memory_bytes ? options->memory_bytes : PROFILER_DEFAULT_MEMORY_BYTES;
    int failure = profiler ? collector_start(&profiler->collector, memory_bytes) : -ENOMEM;
    if (failure < 0)
        return error_system(error, failure, "cannot start the collector");
    profiler->naming = (struct naming_options){.hurry = &profiler->hurry,
                                               .debug_dirs = options ? options->debug_dirs : NULL,
                                               .progress = options ? options->progress : NULL};
    *result = TAKE(profiler);
    return 0;
}

void profiler_hurry(struct profiler *profiler)
{
    profiler->hurry = true;
}

void profiler_destroy(struct profiler *profiler)
{
    if (!profiler)
        return;
    collector_finish(&profiler->collector);
    ARRAY_EACH (target, &profiler->targets)
        cleanup_close(&target->dir);
    ARRAY_FREE(&profiler->targets);
    free(profiler);
}

int profiler_exit_fd(const struct profiler *profiler)
{
    return profiler->collector.exit_fd;
}
