/* Gets the agent into a process, and says why when that cannot be done. */
#include <errno.h>
#include <signal.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/session.h"
#include "daemon/target/seccomp.h"

enum {
    MAX_TRIES = 12,
    SETUP_CANDIDATES = 8,
};
/* Until then a program is mostly being loaded, and its use of signals does not show. */
#define MIN_CPU_NS (2 * NS_PER_MS)

/* Takes a failure of the agent or of ptrace. */
static int fail(struct session *session, int failure)
{
    session_fail(session, admission_explain(&session->link, failure, &session->error), failure);
    return failure;
}

static int choose_signal(struct session *session, const struct procfs_status *status)
{
    struct process *process = session->process;
    struct signal_facts *facts = &session->facts;
    struct agent_notice notice = {0};
    if (session->link.placement.state == PLACEMENT_LOADED)
        placement_read_notice(process, &session->link.placement, &notice);
    /* A handler of the agent's may be left from a parent, or from a profd that was killed. If the
     * program has replaced it since, the agent will say so. */
    uint64_t own =
        notice.signal == SIGPROF || notice.signal == SIGURG ? signal_bit(notice.signal) : 0;
    facts->ignored |= status->ignored;
    facts->caught = (status->caught & ~own) | session->setup.found_caught;
    if (status->blocked & (signal_bit(SIGPROF) | signal_bit(SIGURG)))
        facts->awaited |= choice_read_signalfds(process);
    choice_read_code(process->space, facts);
    session->link.is_go = facts->is_go;
    session->watch.space_serial = process->space_serial;
    session->choice = choice_make(session->context->sampling.signal, facts);
    return session->choice.signal ? 0 : -EADDRINUSE;
}

/* Reading filters takes a stop, which is not worth it while BPF can do all that was asked. */
static bool may_read_filters(const struct session *session)
{
    return session->context->sampling.engine == ENGINE_SIGNAL && seccomp_can_read();
}

int setup_check(struct session *session)
{
    struct process *process = session->process;
    struct procfs_status status;
    session->failure = 0;
    session->loss = LOSS_NONE;
    int result = admission_check(&session->link, may_read_filters(session), &status);
    if (result < 0)
        return result == -EAGAIN ? result : fail(session, result);
    session->setup.out_of_reach |= status.uids[3] != geteuid();
    if (clock_now_ns() > process->refreshed_ns + NS_PER_MS)
        process_refresh(process);
    process_ask_for_main_rows(process);
    result = choose_signal(session, &status);
    session->setup.checked_ns = clock_now_ns();
    return result < 0 ? fail(session, result) : 0;
}

/* A thread to set up on, if there is cause to: the process is at work, or `eager` and easy to stop.
 */
static pid_t pick_thread(struct session *session)
{
    int best = 0, looked = 0;
    pid_t tid = 0;
    bool has_cause = session->eager;
    /* Threads that have just run come first, and of the others only a few are looked at. */
    for (int pass = 0; pass < 2 && (!pass || has_cause); pass++) {
        ARRAY_EACH (each, &session->process->threads) {
            const struct thread *thread = *each;
            struct observation seen;
            if ((thread->advanced_ns == 0) != pass ||
                ((pass || tid) && looked++ >= SETUP_CANDIDATES) ||
                !admission_observe(session->process, thread, &seen))
                continue;
            bool worthwhile = arming_is_worthwhile(session, thread, &seen);
            has_cause |= worthwhile;
            /* Filters that are not known yet might kill for the restart_syscall of a stopped sleep.
             */
            int rank = link_filters_are_safe(&session->link, &seen.status)
                           ? 1 + (int)seen.effect
                           : seen.effect != STOP_RESUMES;
            if ((worthwhile || seen.effect == STOP_RESUMES) && rank > best) {
                best = rank;
                tid = thread->tid;
            }
        }
    }
    return has_cause ? tid : 0;
}

static void request_setup(struct session *session, pid_t tid)
{
    const struct placement *placement = &session->link.placement;
    session->id = link_new_session_id();
    struct link_request request = {
        .tid = tid, .call = {AGENT_SETUP, .session = session->id}, .insist = session->tries > 3};
    request.call.setup.signal = session->choice.signal;
    request.call.setup.may_chain = session->choice.chains;
    request.call.setup.view_bytes = shared_view_bytes(session->process->space);
    request.call.setup.clock_gettime = placement->clock_gettime;
    request.call.setup.evict = placement->other_evict;
    /* Where the agent can open the daemon's memfd, it need not wait for the daemon to open its own.
     */
    bool offers = placement->state != PLACEMENT_NONE && !session->setup.out_of_reach;
    int result = offers ? shared_create(&session->shared, &request.call) : 0;
    if (result == 0)
        result = link_request(&session->link, &request);
    if (result < 0)
        shared_close(&session->shared);
    if (result == 0)
        session->phase = SESSION_SETTING_UP;
    else if (result != -EAGAIN)
        fail(session, result);
}

void setup_begin(struct session *session, uint64_t now_ns)
{
    struct process *process = session->process;
    ARRAY_EACH (thread, &process->threads)
        (*thread)->loss = session->loss ? session->loss : (*thread)->loss;
    if (now_ns < session->retry_ns)
        return;
    process->wants_scan = true;
    bool young = process->cpu_ns < MIN_CPU_NS &&
                 clock_read_ns(CLOCK_BOOTTIME) < process->stat.start_ns + 30 * NS_PER_MS;
    /* Whoever attaches waits to hear whether it works, so then this is tried at every wake-up. */
    session->setup.postponed = young && session->eager && !session->context->from_birth;
    session->seen_scan -= session->setup.postponed;
    pid_t tid = young ? 0 : pick_thread(session);
    if (tid && (now_ns < session->setup.checked_ns + NS_PER_MS || setup_check(session) == 0))
        request_setup(session, tid);
}

void setup_accept(struct session *session, struct link_call *call)
{
    const struct agent_call *setup = &call->request.call;
    session->setup.accept_failure =
        shared_open(&session->shared, session->process, call->request.tid, call->reply.result,
                    setup->setup.view_bytes);
    link_answer(call, session->setup.accept_failure == 0);
}

void setup_over(struct session *session, const struct link_call *call)
{
    int result = call->result, accept_failure = session->setup.accept_failure;
    session->setup.accept_failure = 0;
    if (result == 0 && !call->maps && session->shared.control) {
        session->shared.address = call->reply.address;
        session->phase = SESSION_ACTIVE;
        session->review.unfinished = session->news = true;
        session->review.cursor = 0;
        session->tries = 0;
        ARRAY_EACH (thread, &session->process->threads)
            (*thread)->loss = LOSS_NOT_ARMED;
        return;
    }
    shared_close(&session->shared);
    session->phase = SESSION_WAITING;
    if (session->stopping)
        return;
    if (result == -EEXIST)
        session->setup.found_caught |= signal_bit(session->choice.signal);
    if (result == -ELOOP)
        session->facts.unusable |= signal_bit(session->choice.signal);
    session->setup.out_of_reach |= result == -ENOENT;
    /* A descriptor that is gone or another by now only means that the daemon came too late. */
    if (accept_failure && accept_failure != -ENOENT && accept_failure != -EBADF)
        result = accept_failure;
    bool passing = result == 0 || result == -EAGAIN || result == -ETIMEDOUT || result == -EEXIST ||
                   result == -ELOOP || result == -ENOEXEC || result == -ENOENT;
    if (!passing || ++session->tries > MAX_TRIES) {
        fail(session, result ? result : -EPROTO);
        return;
    }
    /* After a bad moment, wait for the next scan; otherwise go straight on. */
    bool still_checked = result == 0 || result == -ENOENT || result == -ETIMEDOUT;
    session->setup.checked_ns = still_checked ? clock_now_ns() : 0;
    session->process->wants_scan = true;
    if ((result != -EAGAIN && result != -ETIMEDOUT) || session->tries < 3)
        session->seen_scan--;
}
