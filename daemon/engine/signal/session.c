#include "daemon/engine/signal/session.h"

#include <errno.h>
#include <sys/file.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define FAILURE_RETRY_NS NS_PER_S
#define ENDING_PATIENCE_NS (2 * NS_PER_S)
#define ENDING_RETRY_NS (500 * NS_PER_US)

struct session *session_create(const struct engine_context *context, struct process *process,
                               bool eager)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->context = context;
    session->process = session->link.process = process;
    session->link.tracer = context->tracer;
    session->eager = eager;
    session->seen_scan = process->scan_count - 1;
    if (eager)
        setup_check(session);
    return session;
}

/* Back to before the setup. */
static void leave(struct session *session, enum loss loss)
{
    drain_session(session);
    drain_free_slots(session);
    shared_close(&session->shared);
    ARRAY_EACH (thread, &session->process->threads) {
        free(TAKE((*thread)->engine_state));
        (*thread)->loss = loss;
    }
}

void session_destroy(struct session *session)
{
    link_deinit(&session->link);
    leave(session, LOSS_NOT_ARMED);
    if (!session->process->heap_state)
        flock(session->process->memory, LOCK_UN);
    free(session);
}

void session_fail(struct session *session, enum loss loss, int failure)
{
    leave(session, loss);
    session->phase = SESSION_WAITING;
    session->loss = loss;
    session->failure = failure;
    session->retry_ns = clock_now_ns() + FAILURE_RETRY_NS;
    session->tries = 0;
}

void session_switch(struct session *session)
{
    if (session->shared.control)
        session->shared.control->paused = true;
    if (session->phase != SESSION_ACTIVE)
        return;
    session->phase = SESSION_ENDING;
    session->ending_ns = clock_now_ns();
    session->retry_ns = session->tries = 0;
    ARRAY_EACH (thread, &session->process->threads)
        (*thread)->loss = session->stopping ? (*thread)->loss : LOSS_SIGNAL_TAKEN;
}

void session_stop(struct session *session)
{
    session->stopping = true;
    session_switch(session);
}

static void end(struct session *session)
{
    leave(session, session->stopping ? LOSS_NOT_ARMED : LOSS_SIGNAL_TAKEN);
    session->phase = session->stopping ? SESSION_ENDED : SESSION_WAITING;
    session->eager = true;
    session->retry_ns = session->tries = 0;
    session->seen_scan = session->process->scan_count - 1;
}

bool session_may_stop(const struct session *session, const struct thread *thread,
                      struct observation *seen)
{
    return admission_observe(session->process, thread, seen) && seen->effect > STOP_CUTS_TRANSFER &&
           link_filters_are_safe(&session->link, &seen->status);
}

/* Asks threads to undo what was changed for them. Returns whether one cannot be asked. */
static bool release_threads(struct session *session)
{
    bool stuck = false;
    for (uint32_t i = 0; i < session->slots.count; i++) {
        struct thread *thread = session->slots.items[i].thread;
        struct arming *arming = thread ? thread->engine_state : NULL;
        struct observation seen = {0};
        if (!arming || !arming->changes || arming->state == THREAD_CALLING)
            continue;
        if (session->link.calls.count == LINK_MAX_CALLS)
            break;
        if (!session_may_stop(session, thread, &seen) || arming_release(session, thread) < 0)
            stuck |= arming->changes & ARMED_OPENED_MASK && seen.status.state &&
                     seen.status.state != 'Z';
    }
    return stuck;
}

static int retire(struct session *session)
{
    struct link_request request = {.call = {AGENT_RETIRE, .session = session->id},
                                   .insist = session->tries > 8};
    request.tid = admission_pick_thread(&session->link, false);
    session->tries++;
    return request.tid ? link_request(&session->link, &request) : -EBUSY;
}

/* Where no thread can be stopped without harm, closing the memfd has the agent retire by itself,
 * at the next tick of a timer. */
static uint64_t attend_ending(struct session *session, uint64_t now_ns)
{
    if (now_ns > session->ending_ns + ENDING_PATIENCE_NS && !session->link.calls.count) {
        end(session);
        return 0;
    }
    if (now_ns < session->retry_ns)
        return session->retry_ns - now_ns;
    bool stuck = release_threads(session);
    if (session->link.calls.count)
        return UINT64_MAX;
    int result = stuck ? -EBUSY : retire(session);
    if (result == -EBUSY && admission_is_held_up(session->process))
        result = -EAGAIN;
    if (result == -EAGAIN)
        session->retry_ns = now_ns + ENDING_RETRY_NS;
    else if (result < 0)
        end(session);
    return result < 0 ? 0 : UINT64_MAX;
}

static void call_over(struct session *session, const struct link_call *call, uint64_t now_ns)
{
    if (call->request.call.operation == AGENT_SETUP)
        setup_over(session, call);
    else if (call->request.call.operation != AGENT_RETIRE)
        arming_over(session, call, now_ns);
    else if (call->result != -EAGAIN)
        end(session);
    if (session->phase == SESSION_ENDING && call->result == -EAGAIN)
        session->retry_ns = now_ns + ENDING_RETRY_NS;
}

static uint64_t attend_calls(struct session *session, uint64_t now_ns)
{
    struct link *link = &session->link;
    uint64_t delay_ns = link_poll(link, now_ns);
    for (size_t i = link->calls.count; i-- > 0;) {
        struct link_call *call = link->calls.items[i];
        if (link_awaits_answer(call))
            setup_accept(session, call);
        if (call->state == CALL_OVER) {
            struct link_call over = link_take(link, i);
            call_over(session, &over, now_ns);
        }
    }
    return delay_ns;
}

uint64_t session_attend(struct session *session, uint64_t now_ns)
{
    uint64_t delay_ns = attend_calls(session, now_ns);
    if (link_must_wait(&session->link))
        return ENDING_RETRY_NS;
    bool scanned = session->seen_scan != session->process->scan_count;
    session->seen_scan = session->process->scan_count;
    if (session->stopping && session->phase == SESSION_WAITING)
        session->phase = SESSION_ENDED;
    if (session->stopping && session->phase == SESSION_ACTIVE)
        session_switch(session);

    if (session->phase == SESSION_WAITING && scanned)
        setup_begin(session, now_ns);
    if (session->phase == SESSION_ACTIVE) {
        shared_publish(&session->shared, session->process);
        watch_process(session, now_ns);
    }
    if (session->phase == SESSION_ACTIVE && (scanned || session->review.unfinished))
        arming_review(session, now_ns, session->eager);
    if (session->phase == SESSION_ENDING) {
        uint64_t ending_ns = attend_ending(session, now_ns);
        delay_ns = ending_ns < delay_ns ? ending_ns : delay_ns;
    }
    /* A call that has been requested may be sent before the collector sleeps. */
    ARRAY_EACH (call, &session->link.calls)
        if ((*call)->since_ns >= now_ns)
            return 0;
    return delay_ns;
}
