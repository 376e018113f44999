#include "daemon/engine/auto_engine.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/engine/bpf/bpf_engine.h"
#include "daemon/engine/shortfall.h"
#include "daemon/engine/signal/signal_engine.h"

#define JUDGING_SHARE 200 /* judging takes at most one part in so many of the time */

struct auto_engine {
    struct engine engine;
    const struct engine_context *context;
    struct engine *signals, *bpf; /* either may be NULL */
    bool handed_over, bpf_failed, stopping;
    struct engine refusal; /* why signals could not start, if `failure` is set */
    struct shortfall shortfall;
    uint64_t next_judging_ns;
};

static void discard(struct engine **engine)
{
    if (*engine)
        (*engine)->operations->destroy(*engine);
    *engine = NULL;
}

/* Shows the state of the engine that counts. */
static void mirror(struct auto_engine *self)
{
    const struct engine_operations *operations = self->engine.operations;
    bool refused = !self->signals || self->refusal.failure;
    if (self->bpf && (self->handed_over || refused))
        self->engine = *self->bpf;
    else
        self->engine = refused ? self->refusal : *self->signals;
    self->engine.operations = operations;
    if (self->stopping)
        self->engine.phase = self->signals || self->bpf ? ENGINE_STOPPING : ENGINE_STOPPED;
}

static void refuse(struct auto_engine *self, int failure, const struct error *error)
{
    self->refusal = (struct engine){.phase = ENGINE_FAILED, .failure = failure, .error = *error};
}

/* The first clause of the signal engine's message names the cause. */
static void fall_back_on_bpf(struct auto_engine *self)
{
    char reason[sizeof self->engine.reason];
    const char *message = self->refusal.error.message;
    snprintf(reason, sizeof reason, "%.*s", (int)strcspn(message, ",;"), message);
    bpf_engine_create(self->context, reason, self->signals != NULL, &self->bpf, NULL);
}

static void start_signals(struct auto_engine *self)
{
    struct error error;
    int result = signal_engine_create(self->context, &self->signals, &error);
    if (result < 0)
        refuse(self, result, &error);
}

static void watch_signals(struct auto_engine *self, uint64_t now_ns)
{
    struct engine *signals = self->signals;
    if (signals->phase == ENGINE_FAILED && !self->refusal.failure) {
        refuse(self, signals->failure, &signals->error);
        if (!self->bpf && !self->bpf_failed)
            fall_back_on_bpf(self);
    }
    if (self->bpf || self->bpf_failed || self->refusal.failure || now_ns < self->next_judging_ns)
        return;
    uint64_t before_ns = clock_now_ns();
    struct shortfall_reading reading = shortfall_read(self->context->roster, now_ns);
    const char *cause = signals->misgiving ?: shortfall_judge(&self->shortfall, &reading);
    if (self->context->roster->loses_children)
        cause = "the program does not wait for its children";
    self->next_judging_ns =
        now_ns + NS_PER_MS + MIN((clock_now_ns() - before_ns) * JUDGING_SHARE, 100 * NS_PER_MS);
    if (cause)
        self->bpf_failed = bpf_engine_create(self->context, cause, true, &self->bpf, NULL) < 0;
}

static void hand_over(struct auto_engine *self)
{
    self->handed_over = true;
    if (!self->signals)
        return;
    self->signals->operations->stop(self->signals);
    self->signals->operations->drain(self->signals);
    char cause[sizeof self->bpf->reason];
    memcpy(cause, self->bpf->reason, sizeof cause);
    if (!self->refusal.failure)
        snprintf(self->bpf->reason, sizeof cause, "took over from signals after %.2f s: %s",
                 (double)(clock_now_ns() - self->context->intake->start_ns) / NS_PER_S, cause);
}

static void give_up_bpf(struct auto_engine *self)
{
    struct engine *bpf = self->bpf;
    profile_add_note(&self->context->intake->store->profile, "BPF was called for (%s), but %s.",
                     bpf->reason, bpf->error.message);
    discard(&self->bpf);
    self->bpf_failed = true;
    if (!self->signals && !self->refusal.failure)
        start_signals(self);
}

static uint64_t attend_one(struct engine **engine, uint64_t now_ns)
{
    uint64_t delay_ns = *engine ? (*engine)->operations->attend(*engine, now_ns) : UINT64_MAX;
    if (*engine && (*engine)->phase == ENGINE_STOPPED)
        discard(engine);
    return delay_ns;
}

static uint64_t attend(struct engine *engine, uint64_t now_ns)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    uint64_t delay_ns = attend_one(&self->signals, now_ns);
    if (self->signals && !self->handed_over && !self->stopping)
        watch_signals(self, now_ns);
    if (self->bpf && !self->handed_over && !self->stopping) {
        int ready = bpf_engine_prepare(self->bpf);
        if (ready > 0)
            hand_over(self);
        else if (ready < 0)
            give_up_bpf(self);
        delay_ns = MIN(delay_ns, ready ? 0 : NS_PER_MS);
    }
    if (self->handed_over || self->stopping) {
        uint64_t bpf_delay_ns = attend_one(&self->bpf, now_ns);
        delay_ns = MIN(delay_ns, self->signals ? MIN(bpf_delay_ns, NS_PER_MS) : bpf_delay_ns);
    }
    mirror(self);
    return delay_ns;
}

static void drain(struct engine *engine)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    /* The agent is still being taken out, and the relieved roster has to notice exits for that. */
    if (self->signals && self->handed_over)
        roster_poll(self->context->roster);
    if (self->signals)
        self->signals->operations->drain(self->signals);
    if (self->bpf)
        self->bpf->operations->drain(self->bpf);
    mirror(self);
}

static bool glance(struct engine *engine, uint64_t now_ns)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    return self->signals && !self->bpf && self->signals->operations->glance(self->signals, now_ns);
}

static void settle(struct engine *engine)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    if (self->bpf)
        self->bpf->operations->settle(self->bpf);
}

static void renew(struct engine *engine, struct cut *cut)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    self->shortfall = (struct shortfall){0};
    if (self->signals && self->signals->operations->cut)
        self->signals->operations->cut(self->signals, cut);
    if (self->bpf)
        self->bpf->operations->cut(self->bpf, cut);
}

static void stop(struct engine *engine)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    if (self->signals && !self->handed_over)
        self->signals->operations->stop(self->signals);
    if (self->bpf)
        self->bpf->operations->stop(self->bpf);
    self->stopping = true;
    mirror(self);
}

static void destroy(struct engine *engine)
{
    struct auto_engine *self = (struct auto_engine *)engine;
    discard(&self->signals);
    discard(&self->bpf);
    free(self);
}

int auto_engine_create(const struct engine_context *context, const char *bpf_reason,
                       struct engine **engine, struct error *error)
{
    static const struct engine_operations operations = {drain,  attend, stop,  destroy,
                                                        settle, renew,  glance};
    struct auto_engine *self = calloc(1, sizeof *self);
    if (!self)
        return error_system(error, -ENOMEM, "cannot start an engine");
    *self = (struct auto_engine){{&operations}, context};
    if (!bpf_reason) {
        start_signals(self);
        bpf_reason = self->signals ? self->signals->misgiving : NULL;
    }
    if (bpf_reason) {
        discard(&self->signals);
        if (bpf_engine_create(context, bpf_reason, false, &self->bpf, NULL) < 0)
            start_signals(self);
    } else if (self->refusal.failure) {
        fall_back_on_bpf(self);
    }
    mirror(self);
    if (self->signals || self->bpf) {
        *engine = &self->engine;
        return 0;
    }
    int failure = error_set(error, self->refusal.failure, "%s", self->refusal.error.message);
    free(self);
    return failure;
}
