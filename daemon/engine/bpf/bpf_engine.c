#include "daemon/engine/bpf/bpf_engine.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/bpf/rights.h"
#include "daemon/engine/bpf/state.h"
#include "daemon/target/kernel.h"

#define LOADER_POLL_NS NS_PER_MS
#define SPARE_DESCRIPTORS 16
#define DRAIN_MIN_NS NS_PER_MS
#define DRAIN_FILL 0.125 /* drains come often enough to find about so much of the ring used */

static void relieve_roster(const struct engine_context *context, bool relieved)
{
    context->roster->relieved = context->roster->context.closed = relieved;
}

static void settle_census(struct bpf_engine *self)
{
    ARRAY_EACH (member, &self->census.members)
        census_settle(&self->census, *member);
}

static void heed_report(struct bpf_engine *self, const struct probe_report *report)
{
    struct profile *profile = bpf_engine_profile(self);
    if (report->changes_lost)
        ARRAY_EACH (member, &self->census.members)
            (*member)->space_doubtful = true;
    if (report->counters.lost_others != self->lost_others) {
        self->lost_others = report->counters.lost_others;
        settle_census(self);
        profile_add_note(profile, "profd fell so far behind that it missed births and exits, and "
                                  "the time of some short processes with them. Give it more CPU.");
    }
    if (report->counters.left_out || self->left_out)
        profile_add_note(profile, "Some processes were left out: BPF follows %d at a time.",
                         MEMBERS_MAX);
    self->skipped = report->counters.skipped;
    if (self->skipped - self->skipped_before > profile->recording.sample_count / 100 + 10)
        profile_add_note(profile,
                         "Some stacks were too large to copy at this rate, so profd backed "
                         "off: it took fewer samples, each with more weight.");
}

static void forget_member(void *probe, pid_t pid)
{
    probe_remove_member(probe, pid);
}

static void drain(struct engine *engine)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    if (!self->counting)
        return;
    struct probe_report report = listener_drain(self);
    heed_report(self, &report);
    census_sweep(&self->census, forget_member, self->loader.probe);
    engine->outlived = self->context->scope.kind == SCOPE_PROCESS && !self->census.members.count;

    uint64_t now_ns = clock_now_ns();
    double interval_ns = (double)(now_ns - self->drained_ns) * DRAIN_FILL / (report.fill + 0.001);
    self->next_drain_ns = now_ns + DRAIN_MIN_NS + (uint64_t)interval_ns;
    self->drained_ns = now_ns;
}

static void settle(struct engine *engine)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    if (!self->counting)
        return;
    settle_census(self);
    self->counting = engine->phase == ENGINE_RUNNING;
}

static void renew(struct engine *engine, struct cut *cut)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    self->skipped_before = self->skipped;
    ARRAY_EACH (member, &self->census.members) {
        (*member)->record = cut_record(cut, (*member)->record);
        ARRAY_EACH (thread, &(*member)->threads) {
            thread->account = cut_account(cut, thread->account);
            weigher_forgive(&self->census.weigher, &thread->balance, thread->cpu_ns);
            thread->memo.entries.count = 0;
        }
    }
    if (!self->loader.busy)
        ARRAY_EACH (symbol, &self->loader.symbols.symbols)
            symbol->frame = PROFILE_NONE;
}

/* The programs take a few dozen descriptors. Without more, every process would seem to be gone. */
static bool has_spare_descriptors(void)
{
    int fds[SPARE_DESCRIPTORS], count = 0;
    while (count < SPARE_DESCRIPTORS && (fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(fds[i]);
    return count == SPARE_DESCRIPTORS;
}

int bpf_engine_prepare(struct engine *engine)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    struct loader *loader = &self->loader;
    if (!loader->busy && !loader->probe && !loader->failure)
        loader_load(loader);
    if (loader->busy)
        return 0;
    if (!loader->failure && !has_spare_descriptors())
        loader->failure = error_set(
            &loader->error, -EMFILE,
            "profd has too few descriptors left for BPF; raise its limit with `ulimit -Hn`");
    if (!loader->failure)
        return 1;
    if (self->fresh && self->context->scope.kind == SCOPE_PROCESS)
        relieve_roster(self->context, false);
    engine->phase = ENGINE_FAILED;
    return engine->failure =
               error_set(&engine->error, loader->failure, "%s", loader->error.message);
}

static void begin(struct bpf_engine *self)
{
    struct engine *engine = &self->engine;
    if (!self->context->roster->relieved)
        roster_settle(self->context->roster);
    relieve_roster(self->context, true);
    int result = coverage_begin(self);
    if (result < 0) {
        engine->failure = error_system(&engine->error, result, "cannot start sampling with BPF");
        profile_add_note(bpf_engine_profile(self), "The recording ended early: %s.",
                         engine->error.message);
    }
    engine->phase = result < 0 ? ENGINE_FAILED : ENGINE_RUNNING;
    engine->outlived = result < 0;
    self->counting = result == 0;
    self->drained_ns = clock_now_ns();
    self->next_drain_ns = self->drained_ns + DRAIN_MIN_NS;
}

static uint64_t attend(struct engine *engine, uint64_t now_ns)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    if (engine->phase == ENGINE_LOADING && bpf_engine_prepare(engine) > 0)
        begin(self);
    if (engine->phase == ENGINE_STOPPING && !self->loader.busy) {
        self->counting = false;
        if (self->unloading)
            engine->phase = ENGINE_STOPPED;
        else
            loader_unload(&self->loader);
        self->unloading = true;
    }
    if (engine->phase != ENGINE_RUNNING)
        return engine->phase == ENGINE_STOPPED ? UINT64_MAX : LOADER_POLL_NS;
    coverage_watch(self, now_ns);
    if (now_ns >= self->next_drain_ns)
        drain(engine);
    return self->next_drain_ns - now_ns;
}

static void stop(struct engine *engine)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    if (engine->phase == ENGINE_RUNNING)
        probe_stop_sampling(self->loader.probe);
    engine->phase = ENGINE_STOPPING;
}

static void destroy(struct engine *engine)
{
    struct bpf_engine *self = (struct bpf_engine *)engine;
    loader_deinit(&self->loader);
    census_deinit(&self->census);
    ARRAY_FREE(&self->early_losses);
    address_space_release(self->no_code);
    free(self);
}

int bpf_engine_create(const struct engine_context *context, const char *reason, bool takes_over,
                      struct engine **engine, struct error *error)
{
    static const struct engine_operations operations = {drain,   attend, stop,
                                                        destroy, settle, renew};
    struct process_context *shared = &context->roster->context;
    int result = rights_check_user(&shared->owner, &context->sampling,
                                   context->scope.kind != SCOPE_PROCESS, error);
    if (result < 0)
        return result;
    struct bpf_engine *self = calloc(1, sizeof *self);
    if (!self)
        return error_system(error, -ENOMEM, "cannot start the BPF engine");
    self->engine = (struct engine){&operations, ENGINE_LOADING, .name = "bpf"};
    snprintf(self->engine.reason, sizeof self->engine.reason, "%s", reason);
    self->context = context;
    self->census = (struct census){shared, {shared->period_ns, NS_PER_S / kernel_tick_hz()}};
    self->first = !takes_over;
    self->fresh = !takes_over && !context->from_birth;
    self->loader.options = (struct probe_options){{.kernel_stacks = context->sampling.kernel,
                                                   .restricted = !access_is_admin(&shared->owner),
                                                   .uid = shared->owner.uid,
                                                   .gid = shared->owner.gid},
                                                  shared->period_ns};
    self->no_code = address_space_create(shared->modules);
    result = self->no_code ? coverage_plan(self, &self->loader.options.settings, error)
                           : error_system(error, -ENOMEM, "cannot start the BPF engine");
    if (result < 0) {
        destroy(&self->engine);
        return result;
    }
    if (self->fresh)
        relieve_roster(context, true);
    *engine = &self->engine;
    return 0;
}
