#include "daemon/profiler/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/markers/hall.h"
#include "daemon/markers/markers.h"
#include "daemon/recording/registry.h"
#include "daemon/wall/balance.h"

#define MIN_TICK_NS (4 * NS_PER_MS)
#define WARY_TICK_NS (20 * NS_PER_MS)
#define MAX_TICK_NS (160 * NS_PER_MS) /* a ring holds this much of stacks 3,000 deep */
#define RING_PERIODS 40               /* the same, at any rate */
#define MAX_KEPT_TICK_NS (600 * NS_PER_MS)
#define KEPT_SETTLED_NS (2 * NS_PER_S)
#define KEPT_GAUGE_PACE 10
#define QUIET_SHARE 32
#define BPF_QUIET_SHARE 8
#define GLANCING_SHARE 4 /* glances stand in for ticks for so much of the quiet time */
#define MAX_GLANCING_NS (250 * NS_PER_MS)
#define CLOSING_PATIENCE_NS (10 * NS_PER_S)

static int describe(struct recording *recording, const struct attach_request *request)
{
    struct profile *profile = &recording->store.profile;
    struct utsname machine;
    uint64_t random;
    if (uname(&machine) < 0 || getrandom(&random, sizeof random, 0) < 0)
        return -errno;
    snprintf(recording->uid, sizeof recording->uid, "%016" PRIx64, random);
    profile->recording = (struct profile_recording){
        .uid = string_pool_intern(&profile->strings, recording->uid),
        .title = string_pool_intern(&profile->strings, request->title ? request->title : ""),
        .host = string_pool_intern(&profile->strings, machine.nodename),
        .start_unix_ns = clock_read_ns(CLOCK_REALTIME),
        .period_ns = NS_PER_S / request->sampling.rate_hz,
        .running = true,
        .mode = request->sampling.wall ? MODE_WALL : MODE_CPU,
    };
    recording->start_ns = clock_now_ns();
    /* A command that is running already may have made markers. */
    if (request->hall && *request->hall && !engine_begins_with_bpf(&request->sampling)) {
        profile->recording.start_unix_ns -= recording->start_ns - (*request->hall)->created_ns;
        recording->start_ns = (*request->hall)->created_ns;
    }
    return profile->strings.failure;
}

static int begin(struct recording *recording, const struct recording_services *services,
                 const struct attach_request *request, struct error *error)
{
    if (request->sampling.wall && request->scope.kind == SCOPE_ALL)
        return error_set(error, -EINVAL,
                         "--mode wall cannot cover the whole machine, whose time is nearly all "
                         "idle waiting; give a pid, --cgroup or --unit");
    int result = store_init(&recording->store, services->sample_limit);
    if (result == 0)
        result = describe(recording, request);
    if (result == 0)
        result = intake_init(&recording->intake, &recording->store, &recording->books,
                             recording->start_ns);
    if (result == 0)
        result = markers_create(&recording->intake, &recording->roster, services->tracer, request,
                                &recording->markers);
    if (result < 0)
        return error_system(error, result, "cannot begin a recording");
    recording->roster.context = (struct process_context){
        .owner = request->owner,
        .modules = services->modules,
        .books = &recording->books,
        .strings = &recording->store.profile.strings,
        .period_ns = recording->store.profile.recording.period_ns,
        .children = request->sampling.children,
    };
    if (request->scope.kind == SCOPE_PROCESS)
        result = roster_start(&recording->roster, request->pid, request->from_birth, error);
    if (result < 0)
        return result;
    recording->engine_context = (struct engine_context){
        request->sampling, &recording->roster,  &recording->intake, services->tracer,
        request->scope,    request->from_birth, recording->markers};
    recording->next_tick_ns = recording->start_ns + MIN_TICK_NS;
    recording->gauge = (struct memory_gauge){&recording->intake, &recording->roster.context.owner,
                                             request->kept ? KEPT_GAUGE_PACE : 1};
    recording->kept = request->kept;
    if (request->sampling.wall &&
        watcher_create(&recording->engine_context, &recording->watcher) < 0)
        return error_system(error, -ENOMEM, "cannot begin a recording");
    return heap_create(&recording->engine_context, &recording->heap, error)
               ?: engine_create(&recording->engine_context, &recording->engine, error);
}

int recording_create(const struct recording_services *services,
                     const struct attach_request *request, struct recording **result,
                     struct error *error)
{
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return error_system(error, -ENOMEM, "cannot begin a recording");
    int failure = begin(recording, services, request, error);
    if (failure < 0)
        recording_destroy(recording);
    else
        *result = recording;
    return failure;
}

static void let_go(struct recording *recording)
{
    heap_let_go(recording->heap);
    intake_retry(&recording->intake, true);
    if (recording->markers)
        markers_close(recording->markers);
    if (recording->engine)
        recording->engine->operations->destroy(recording->engine);
    recording->engine = NULL;
    watcher_destroy(TAKE(recording->watcher));
    memory_gauge_deinit(&recording->gauge);
    intake_deinit(&recording->intake);
    roster_deinit(&recording->roster);
}

void recording_destroy(struct recording *recording)
{
    let_go(recording);
    if (recording->markers)
        markers_destroy(recording->markers);
    heap_destroy(recording->heap);
    books_deinit(&recording->books);
    store_deinit(&recording->store);
    free(recording);
}

static void drain(struct recording *recording)
{
    recording->intake.drain_ns = clock_now_ns();
    recording->intake.drained_bytes = 0;
    intake_retry(&recording->intake, false);
    /* First: it may find that threads have ended, and the engine has to let go of those. */
    heap_drain(recording->heap);
    recording->engine->operations->drain(recording->engine);
}

/* The heap hooks need the roster also when the engine does not. */
static bool needs_roster(const struct recording *recording)
{
    return !recording->roster.relieved || recording->heap;
}

static void poll_and_drain(struct recording *recording)
{
    if (needs_roster(recording))
        roster_poll(&recording->roster);
    drain(recording);
}

/* Until BPF is loaded, the recording has no beginning. */
static bool has_begun(const struct recording *recording)
{
    return recording->engine->phase != ENGINE_LOADING;
}

static void drain_markers(struct recording *recording, bool thorough)
{
    if (has_begun(recording))
        markers_drain(recording->markers, thorough);
    else
        markers_catch_up(recording->markers);
}

void recording_settle(struct recording *recording)
{
    if (recording->phase != RECORDING_RUNNING)
        return;
    recording->at_rest = false;
    poll_and_drain(recording);
    drain_markers(recording, true);
    heap_settle(recording->heap);
    uint64_t now_ns = clock_now_ns();
    if (recording->roster.relieved) {
        recording->engine->operations->settle(recording->engine);
        roster_read_outside(&recording->roster);
    } else {
        roster_sweep(&recording->roster);
        roster_settle(&recording->roster);
    }
    if (has_begun(recording)) {
        memory_gauge_tick(&recording->gauge, true);
        if (recording->watcher)
            watcher_settle(recording->watcher);
    }
    struct profile *profile = &recording->store.profile;
    profile->recording.duration_ns = now_ns - recording->intake.start_ns;
    if (procfs_descriptors_ran_out() > recording->start_ns)
        profile_add_note(
            profile,
            "profd ran out of descriptors, so processes and their CPU time may be missing. It "
            "needs about five for each; raise the hard limit with `ulimit -Hn`.");
    if (recording->roster.loses_children && !recording->roster.relieved)
        profile_add_note(
            profile,
            "The CPU time above is too low: a process ignores SIGCHLD, so the kernel keeps no "
            "account of its children that ended before profd saw them. --engine bpf counts them.");
    profile->recording.children_ns = recording->roster.outside_ns;
    profile->recording.engine = string_pool_intern(&profile->strings, recording->engine->name);
    profile->recording.engine_reason =
        string_pool_intern(&profile->strings, recording->engine->reason);
}

void recording_stop(struct recording *recording)
{
    if (recording->phase != RECORDING_RUNNING)
        return;
    recording->engine->operations->stop(recording->engine);
    heap_stop(recording->heap);
    recording_settle(recording);
    markers_stop(recording->markers);
    if (recording->watcher)
        watcher_finish(recording->watcher);
    watcher_destroy(TAKE(recording->watcher));
    recording->store.profile.recording.running = false;
    recording->roster.context.closed = true;
    recording->phase = RECORDING_CLOSING;
    recording->closing_ns = clock_now_ns();
}

static bool holds_a_thread(const struct recording *recording)
{
    ARRAY_EACH (process, &recording->books.processes)
        if (tracer_holds(recording->engine_context.tracer, process->pid))
            return true;
    return false;
}

static uint64_t attend_closing(struct recording *recording, uint64_t now_ns)
{
    struct engine *engine = recording->engine;
    poll_and_drain(recording);
    uint64_t delay_ns = engine->operations->attend(engine, now_ns);
    uint64_t heap_ns = heap_attend(recording->heap, now_ns);
    delay_ns = MIN(delay_ns, heap_ns);
    bool busy = engine->phase != ENGINE_STOPPED || !heap_has_stopped(recording->heap) ||
                recording->intake.waiting.count || holds_a_thread(recording);
    if (busy && now_ns - recording->closing_ns < CLOSING_PATIENCE_NS)
        return delay_ns < NS_PER_MS ? delay_ns : NS_PER_MS;
    let_go(recording);
    store_freeze(&recording->store);
    recording->phase = RECORDING_CLOSED;
    return UINT64_MAX;
}

static uint64_t quiet_time_ns(const struct recording *recording, uint64_t now_ns)
{
    return now_ns - MIN(now_ns, recording->roster.changed_ns);
}

/* A wake-up costs more than a dozen samples, but a new thread is missed until the next one. So
 * ticks grow with the time since a thread or process last came, and cost at most that share of it.
 */
static uint64_t tick_interval_ns(const struct recording *recording, uint64_t now_ns)
{
    const struct intake *intake = &recording->intake;
    if (intake->waiting.count)
        return MIN_TICK_NS;
    uint64_t quiet_ns = quiet_time_ns(recording, now_ns);
    bool settled = recording->kept && quiet_ns > KEPT_SETTLED_NS;
    bool at_ease =
        (recording->books.sampled_ns || settled) && intake->drained_bytes < RING_EASY_BYTES;
    /* A child that only waits would show in no other way. */
    at_ease &= !(recording->watcher && recording->roster.context.children);
    uint64_t ring_ns = RING_PERIODS * recording->roster.context.period_ns;
    uint64_t longest_ns = settled ? MAX(MAX_TICK_NS, MIN(ring_ns, MAX_KEPT_TICK_NS)) : MAX_TICK_NS;
    /* BPF samples new threads by itself, but a child's files may soon be gone. */
    bool alone =
        !needs_roster(recording) && !recording->watcher && !recording->roster.context.children;
    return MAX(MIN_TICK_NS, MIN(quiet_ns / (alone ? BPF_QUIET_SHARE : QUIET_SHARE),
                                at_ease ? longest_ns : WARY_TICK_NS));
}

static void plan_tick(struct recording *recording, uint64_t now_ns)
{
    recording->next_tick_ns = clock_now_ns() + MIN(tick_interval_ns(recording, now_ns),
                                                   markers_interval_ns(recording->markers));
}

static bool may_glance(const struct recording *recording, uint64_t now_ns)
{
    return recording->at_rest && recording->engine->operations->glance &&
           recording->engine->phase == ENGINE_RUNNING && !recording->heap && !recording->watcher &&
           !recording->intake.waiting.count && !recording->gauge.count &&
           markers_interval_ns(recording->markers) == UINT64_MAX &&
           now_ns - recording->ticked_ns <
               MIN(quiet_time_ns(recording, now_ns) / GLANCING_SHARE, MAX_GLANCING_NS);
}

/* Reads the signs that a tick would act on. Without any, the samples stay in their rings, to be
 * taken in a larger batch: after a sleep, most of a tick's cost is that of filling the caches. */
static bool glance(struct recording *recording, uint64_t now_ns)
{
    struct roster *roster = &recording->roster;
    if (!may_glance(recording, now_ns) ||
        !recording->engine->operations->glance(recording->engine, now_ns) ||
        !roster_is_calm(roster, now_ns))
        return false;
    if (roster->context.children)
        roster_discover(roster, now_ns);
    drain_markers(recording, false);
    return may_glance(recording, now_ns); /* unless those two have found something */
}

static void tick(struct recording *recording, uint64_t now_ns)
{
    struct roster *roster = &recording->roster;
    poll_and_drain(recording);
    drain_markers(recording, false);
    if (needs_roster(recording)) {
        /* Before the sweep, while an orphan can still be matched with the parent that it has lost.
         */
        if (roster->context.children)
            roster_discover(roster, now_ns);
        roster_sweep(roster);
        roster_scan(roster, now_ns);
    }
    if (has_begun(recording)) {
        memory_gauge_tick(&recording->gauge, false);
        queue_gauge_tick(&recording->queue, &recording->intake);
    }
    if (recording->watcher)
        watcher_tick(recording->watcher);
    recording->ticked_ns = now_ns;
    plan_tick(recording, now_ns);
    recording->outlived = roster->relieved ? recording->engine->outlived : !roster->processes.count;
    if (recording->outlived)
        recording_stop(recording);
}

/* While looks find that nothing runs, a tick would only find the same. */
static uint64_t tick_due_ns(const struct recording *recording)
{
    bool quiet = recording->watcher && watcher_is_quiet(recording->watcher) &&
                 recording->engine->phase == ENGINE_RUNNING && !recording->gauge.count;
    return recording->next_tick_ns + (quiet ? MAX_TICK_NS : 0);
}

uint64_t recording_attend(struct recording *recording)
{
    uint64_t now_ns = clock_now_ns();
    if (recording->phase == RECORDING_RUNNING && now_ns >= tick_due_ns(recording)) {
        if (glance(recording, now_ns)) {
            plan_tick(recording, now_ns);
            return recording->next_tick_ns - MIN(recording->next_tick_ns, clock_now_ns());
        }
        tick(recording, clock_now_ns());
        now_ns = clock_now_ns();
    }
    if (recording->phase != RECORDING_RUNNING)
        return recording->phase == RECORDING_CLOSED ? UINT64_MAX
                                                    : attend_closing(recording, now_ns);
    uint64_t delay_ns = recording->engine->operations->attend(recording->engine, now_ns);
    if (recording->watcher && has_begun(recording)) {
        uint64_t look_ns = watcher_attend(recording->watcher, clock_now_ns());
        delay_ns = MIN(delay_ns, look_ns);
    }
    uint64_t heap_ns = heap_attend(recording->heap, now_ns);
    delay_ns = MIN(delay_ns, heap_ns);
    recording->at_rest = delay_ns == UINT64_MAX;
    uint64_t tick_ns = tick_due_ns(recording) - MIN(tick_due_ns(recording), now_ns);
    return delay_ns < tick_ns ? delay_ns : tick_ns;
}

size_t recording_bytes(const struct recording *recording)
{
    return sizeof *recording + profile_bytes(&recording->store.profile) +
           books_bytes(&recording->books) + heap_bytes(recording->heap) +
           markers_bytes(recording->markers);
}

void recording_set_room(struct recording *recording, enum store_room room)
{
    recording->store.room = room;
    recording->roster.context.full = room == ROOM_NONE;
}

int recording_copy(struct recording *recording, bool stacks, struct profile *copy)
{
    const struct profile *profile = &recording->store.profile;
    struct profile outline = {.strings = profile->strings, .recording = profile->recording};
    outline.notes = profile->notes;
    int result = profile_copy(copy, stacks ? profile : &outline);
    copy->recording.start_monotonic_ns = recording->intake.start_ns;
    if (result == 0)
        result = books_reconcile(&recording->books, copy,
                                 stacks ? recording->store.unsampled_frame : PROFILE_NONE);
    if (result == 0)
        result = markers_publish(recording->markers, copy, stacks);
    if (result == 0)
        result = registry_fill(&recording->books, recording->engine_context.scope.kind,
                               recording->intake.start_ns, copy);
    if (result == 0 && stacks && recording->watcher)
        result = watcher_copy(recording->watcher, copy);
    if (result == 0 && stacks && profile->recording.mode == MODE_WALL)
        result = balance_threads(&recording->books, copy, recording->store.unsampled_frame);
    if (result == 0)
        result = timed_ring_explain(&recording->store.ring, copy);
    if (result == 0)
        result = heap_copy(recording->heap, stacks, copy);
    if (result < 0)
        profile_deinit(copy);
    return result;
}
