#include "daemon/engine/signal/signal_engine.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "daemon/engine/signal/session.h"

struct signal_engine {
    struct engine engine;
    const struct engine_context *context;
    const struct process *target; /* NULL once it has gone */
    uint64_t target_signal,
        other_signals; /* as bits: its latest, and all that the others have had */
};

static void describe_signal(struct signal_engine *self, const struct session *session)
{
    struct engine *engine = &self->engine;
    uint64_t signal = UINT64_C(1) << session->choice.signal;
    if (session->process == self->target)
        self->target_signal = signal;
    else
        self->other_signals |= signal;
    bool mixed = (self->target_signal | self->other_signals) != signal;
    snprintf(engine->name, sizeof engine->name, "signal (%s)",
             mixed                               ? "SIGPROF and SIGURG"
             : session->choice.signal == SIGPROF ? "SIGPROF"
                                                 : "SIGURG");
    if (session->process == self->target || !engine->reason[0])
        snprintf(engine->reason, sizeof engine->reason, "%s", session->choice.reason);
}

static void describe(struct signal_engine *self, const struct session *session)
{
    struct engine *engine = &self->engine;
    struct profile *profile = &self->context->intake->store->profile;
    if (session->choice.signal)
        describe_signal(self, session);
    if (session->choice.contested)
        engine->misgiving = session->choice.reason;
    if (session->was_reset)
        engine->misgiving = "the program took over the signal";
    if (session->backed_off)
        profile_add_note(profile,
                         "Some stacks were too deep to take at every tick, so profd backed off: it "
                         "took fewer samples of them, each with more weight.");
    if (session->masks_often) {
        engine->misgiving = "the program keeps blocking the signal";
        profile_add_note(
            profile,
            "A thread blocks signals for part of its time. That time shows under the call that "
            "unblocks them, such as pthread_sigmask; --engine bpf shows where it went.");
    }
    if (session->filtered)
        profile_add_note(profile,
                         "The program added a seccomp filter while it was sampled. The agent stays "
                         "in place there, and its new threads are not sampled.");
}

static void drop_session(struct signal_engine *self, struct process *process)
{
    struct session *session = TAKE(process->engine_state);
    if (session) {
        describe(self, session);
        session_destroy(session);
    }
}

static void drain(struct engine *engine)
{
    struct signal_engine *self = (struct signal_engine *)engine;
    ARRAY_EACH (each, &self->context->roster->processes) {
        struct process *process = *each;
        struct session *session = process->engine_state;
        if (process->fate != PROCESS_LIVE)
            drop_session(self, process);
        else if (session)
            drain_session(session);
        if (process->fate == PROCESS_GONE && process == self->target)
            self->target = NULL;
    }
}

static bool glance(struct engine *engine, uint64_t now_ns)
{
    struct signal_engine *self = (struct signal_engine *)engine;
    ARRAY_EACH (process, &self->context->roster->processes) {
        (*process)->undrained_ns = 0;
        if ((*process)->engine_state && !glance_at_session((*process)->engine_state, now_ns))
            return false;
    }
    return true;
}

/* The start is over when the target samples, has failed to, or gives no cause to stop it. */
static void judge_start(struct signal_engine *self)
{
    const struct session *session = self->target ? self->target->engine_state : NULL;
    if (session && session->failure) {
        self->engine.phase = ENGINE_FAILED;
        self->engine.failure = session->failure;
        self->engine.error = session->error;
    } else if (!session || (!session->link.calls.count && !session->review.unfinished &&
                            !(session->phase == SESSION_WAITING &&
                              (session->tries || session->setup.postponed)))) {
        self->engine.phase = ENGINE_RUNNING;
    }
}

static uint64_t attend(struct engine *engine, uint64_t now_ns)
{
    struct signal_engine *self = (struct signal_engine *)engine;
    uint64_t delay_ns = UINT64_MAX;
    bool ended = true;
    ARRAY_EACH (each, &self->context->roster->processes) {
        struct process *process = *each;
        if (process->fate != PROCESS_LIVE || process->memory < 0)
            continue;
        if (!process->engine_state && engine->phase < ENGINE_STOPPING)
            process->engine_state = session_create(self->context, process, false);
        struct session *session = process->engine_state;
        if (!session)
            continue;
        uint64_t wanted_ns = session_attend(session, now_ns);
        delay_ns = wanted_ns < delay_ns ? wanted_ns : delay_ns;
        ended &= session->phase == SESSION_ENDED;
        if (session->news) {
            session->news = false;
            describe(self, session);
        }
        if (session->link.calls.count) {
            self->context->roster->changed_ns = now_ns; /* one call tends to lead to another */
            tracer_poll(self->context->tracer);
        }
    }
    if (engine->phase == ENGINE_STARTING)
        judge_start(self);
    if (engine->phase == ENGINE_STOPPING && ended)
        engine->phase = ENGINE_STOPPED;
    return delay_ns;
}

static void stop(struct engine *engine)
{
    struct signal_engine *self = (struct signal_engine *)engine;
    engine->phase = ENGINE_STOPPING;
    ARRAY_EACH (process, &self->context->roster->processes)
        if ((*process)->engine_state)
            session_stop((*process)->engine_state);
}

static void destroy(struct engine *engine)
{
    struct signal_engine *self = (struct signal_engine *)engine;
    ARRAY_EACH (process, &self->context->roster->processes)
        drop_session(self, *process);
    free(self);
}

int signal_engine_create(const struct engine_context *context, struct engine **engine,
                         struct error *error)
{
    static const struct engine_operations operations = {drain, attend, stop, destroy,
                                                        .glance = glance};
    struct signal_engine *self = calloc(1, sizeof *self);
    if (!self)
        return error_system(error, -ENOMEM, "cannot start the signal engine");
    struct process *target = context->roster->processes.items[0];
    *self = (struct signal_engine){{&operations, .name = "signal"}, context, target};
    struct session *session = target->memory < 0 ? NULL : session_create(context, target, true);
    target->engine_state = session;
    if (session && session->failure) {
        int failure = error_set(error, session->failure, "%s", session->error.message);
        destroy(&self->engine);
        return failure;
    }
    if (session)
        describe(self, session);
    *engine = &self->engine;
    return 0;
}
