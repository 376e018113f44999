/* Decides which threads to arm, and when. A stop is not quite free of effects, so a thread is
 * left alone until it is seen to use the CPU, and is then stopped at the best moment on offer. */
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/session.h"

/* A thread that has used so much is armed also while it sleeps: if that is harmless, at once. */
#define PROVEN_CPU_NS (10 * NS_PER_MS)
#define MISSED_CPU_NS (3 * NS_PER_MS)
/* A tick in the last instructions of the stub would end the system call that it resumes. They take
 * a microsecond, but the thread is also charged for interrupts, and for stalls of a virtual CPU. */
#define MIN_FIRST_NS (150 * NS_PER_US)
#define SLEEPER_MIN_FIRST_NS NS_PER_MS
#define REFUSAL_RETRY_NS NS_PER_S
enum {
    ALTSTACK_SPARE_BYTES = 8 << 10,
    ALTSTACK_AMPLE_BYTES = 32 << 10,
    SIGNAL_FRAME_BYTES = 4 << 10
};

static uint64_t missed_ns(const struct session *session, const struct thread *thread)
{
    return session->process->context->books->accounts.items[thread->account].kernel_ns;
}

/* Whether it has run since it was last looked at. At first, so has one with a past. */
static bool is_due(const struct session *session, const struct thread *thread, bool first)
{
    const struct arming *arming = thread->engine_state;
    if (arming)
        return !thread->gone && thread->cpu_ns != arming->reviewed_cpu_ns;
    return !thread->gone && (missed_ns(session, thread) || (first && thread->cpu_ns));
}

bool arming_is_worthwhile(const struct session *session, const struct thread *thread,
                          const struct observation *seen)
{
    uint64_t missed = missed_ns(session, thread);
    if (seen->effect == STOP_RESUMES)
        return missed >= MISSED_CPU_NS / 4 || thread->cpu_ns >= PROVEN_CPU_NS;
    return seen->effect == STOP_RUNNING ||
           (seen->effect == STOP_RESTARTS_TIMEOUT && missed >= MISSED_CPU_NS);
}

static void leave_out(struct thread *thread, enum loss loss, uint64_t now_ns)
{
    struct arming *arming = thread->engine_state;
    arming->state = THREAD_IDLE;
    arming->retry_ns = now_ns + REFUSAL_RETRY_NS;
    thread->loss = loss;
}

static bool is_kernel_worker(const struct session *session, const struct thread *thread)
{
    AUTO_CLOSE int dir = procfs_open_thread(session->process->dir, thread->tid);
    struct procfs_stat stat;
    return dir >= 0 && procfs_stat(dir, &stat) == 0 && stat.kernel_thread;
}

static enum loss obstacle(const struct session *session, const struct thread *thread,
                          const struct procfs_status *status)
{
    const struct arming *arming = thread->engine_state;
    /* Timers count against a limit on the user's queued signals. A quarter stays for the program.
     */
    uint64_t timers = status->queued_signals + session->link.calls.count + 1;
    if (!link_filters_are_safe(&session->link, status))
        return LOSS_SECCOMP;
    if (status->tracer && !holder_has_id(status->tracer))
        return LOSS_TRACED;
    if (arming->state != THREAD_ARMED &&
        timers + status->queued_signals_limit / 4 >= status->queued_signals_limit)
        return LOSS_TIMER_LIMIT;
    return status->blocked & signal_bit(session->choice.signal) && is_kernel_worker(session, thread)
               ? LOSS_UNSUPPORTED
               : LOSS_NONE;
}

/* Whether a thread that blocks the signal has done so for long enough to have its mask opened. */
static bool stays_blocked(struct session *session, struct thread *thread, uint64_t now_ns)
{
    struct arming *arming = thread->engine_state;
    thread->loss = LOSS_SIGNAL_BLOCKED;
    session->process->wants_scan = true;
    if (!arming->seen_blocked)
        arming->heard_cpu_ns = thread->cpu_ns;
    arming->seen_blocked += arming->seen_blocked < UINT8_MAX;
    if (thread->cpu_ns < arming->heard_cpu_ns + NS_PER_MS)
        return false;
    if (!session->review.signalfds_read_ns ||
        now_ns > session->review.signalfds_read_ns + NS_PER_S) {
        session->review.signalfds_read_ns = now_ns;
        session->facts.awaited |= choice_read_signalfds(session->process);
    }
    if (session->facts.awaited & signal_bit(session->choice.signal))
        session_switch(session);
    return session->phase == SESSION_ACTIVE;
}

static struct link_request arm_request(const struct session *session, const struct thread *thread,
                                       uint32_t slot, bool sleeps)
{
    const struct arming *arming = thread->engine_state;
    uint64_t period_ns = session->context->roster->context.period_ns;
    /* A random phase makes a thread's expected weight equal to its CPU time, however short. */
    uint64_t first_ns = (uint64_t)((double)period_ns * (double)random() / RAND_MAX);
    /* Room for this signal's frame on top of a handler of the program's. */
    uint64_t frame_bytes =
        getauxval(AT_MINSIGSTKSZ) ? getauxval(AT_MINSIGSTKSZ) : SIGNAL_FRAME_BYTES;
    uint64_t altstack_bytes = 2 * frame_bytes + ALTSTACK_SPARE_BYTES;
    struct link_request request = {
        .tid = thread->tid,
        .call = {AGENT_ARM, .slot = slot, .session = session->id},
        .signal = session->choice.signal,
        .insist = arming->refusals > 3,
    };
    request.call.arm.period_ns = period_ns;
    request.call.arm.first_ns = MAX(first_ns, sleeps ? SLEEPER_MIN_FIRST_NS : MIN_FIRST_NS);
    request.call.arm.min_altstack_bytes =
        altstack_bytes < ALTSTACK_AMPLE_BYTES ? altstack_bytes : ALTSTACK_AMPLE_BYTES;
    return request;
}

static void consider(struct session *session, struct thread *thread, uint64_t now_ns)
{
    struct arming *arming = thread->engine_state;
    struct observation seen;
    if (!admission_observe(session->process, thread, &seen))
        return;
    enum loss loss = obstacle(session, thread, &seen.status);
    if (loss) {
        if (arming->state != THREAD_ARMED)
            leave_out(thread, loss, now_ns);
        return;
    }
    /* In ppoll and its kind, the kernel shows the mask of the call and not the thread's. */
    bool blocked = seen.blocked & signal_bit(session->choice.signal) ||
                   (arming->seen_blocked && seen.effect != STOP_RUNNING);
    if (!blocked)
        arming->seen_blocked = 0;
    if (!arming_is_worthwhile(session, thread, &seen) ||
        (blocked && !stays_blocked(session, thread, now_ns)))
        return;
    int slot = drain_take_slot(session, thread);
    if (slot < 0) {
        leave_out(thread, slot == -ENOSPC ? LOSS_THREAD_LIMIT : LOSS_MEMORY_LIMIT, now_ns);
        return;
    }
    /* The stack of a thread that is newer than the list of mappings is not in that. */
    if (session->review.stacks_scan != session->process->scan_count &&
        thread->tid != session->process->pid) {
        session->review.stacks_scan = session->process->scan_count;
        session->review.stacks_known = process_refresh(session->process);
    }
    struct link_request request = arm_request(session, thread, slot, seen.effect != STOP_RUNNING);
    request.call.arm.open_mask = blocked;
    request.knows_stack = session->review.stacks_known || thread->tid == session->process->pid;
    if (link_request(&session->link, &request) == 0)
        arming->state = THREAD_CALLING;
    else
        arming->reviewed_cpu_ns = 0;
}

int arming_release(struct session *session, struct thread *thread)
{
    struct arming *arming = thread->engine_state;
    struct link_request request = {
        .tid = thread->tid,
        .call = {AGENT_RELEASE, .slot = arming->slot_plus_1 - 1, .session = session->id},
        .signal = session->choice.signal,
        .opened_mask = arming->opened_mask,
        .has_opened_mask = arming->changes & ARMED_OPENED_MASK,
    };
    int result = link_request(&session->link, &request);
    if (result == 0)
        arming->state = THREAD_CALLING;
    return result;
}

static void review_thread(struct session *session, struct thread *thread, uint64_t now_ns)
{
    struct arming *arming = thread->engine_state;
    struct observation seen;
    arming->reviewed_cpu_ns = thread->cpu_ns;
    if (arming->state == THREAD_ARMED && watch_is_disturbed(session, thread)) {
        thread->loss = LOSS_SIGNAL_BLOCKED;
        if (session_may_stop(session, thread, &seen))
            arming_release(session, thread);
    } else if (arming->state != THREAD_CALLING && !arming->disturbed &&
               now_ns >= arming->retry_ns &&
               (arming->state == THREAD_IDLE || watch_thread(session, thread))) {
        consider(session, thread, now_ns);
    }
}

void arming_review(struct session *session, uint64_t now_ns, bool first)
{
    struct process *process = session->process;
    size_t next = session->review.unfinished ? session->review.cursor : 0;
    for (; next < process->threads.count && session->phase == SESSION_ACTIVE &&
           session->link.calls.count < LINK_MAX_CALLS;
         next++) {
        struct thread *thread = process->threads.items[next];
        if (!is_due(session, thread, first) ||
            (!thread->engine_state && !(thread->engine_state = calloc(1, sizeof(struct arming)))))
            continue;
        review_thread(session, thread, now_ns);
        if (session->link.calls.count)
            tracer_poll(session->context->tracer);
    }
    session->review.unfinished = next < process->threads.count;
    session->review.cursor = session->review.unfinished ? next : 0;
    session->eager &= session->review.unfinished;
}

static void note_armed(struct session *session, struct thread *thread, const struct link_call *call,
                       uint64_t now_ns)
{
    struct arming *arming = thread->engine_state;
    process_read_thread(session->process, thread);
    thread->loss = session->phase == SESSION_ACTIVE ? LOSS_NONE : thread->loss;
    arming->state = THREAD_ARMED;
    arming->changes = call->result;
    arming->heard_cpu_ns = thread->cpu_ns;
    arming->seen_blocked = arming->refusals = 0;
    arming->armed_cpu_ns = thread->cpu_ns;
    arming->periods = arming->late_periods = 0;
    arming->opened_mask = call->mask & ~signal_bit(session->choice.signal);
    if (call->request.call.arm.open_mask) {
        /* A thread that keeps blocking it again is stopped ever more rarely. */
        arming->retry_ns = now_ns + (NS_PER_MS << arming->opened_count);
        arming->opened_count += arming->opened_count < 12;
    }
}

void arming_over(struct session *session, const struct link_call *call, uint64_t now_ns)
{
    struct thread *thread = process_find_thread(session->process, call->request.tid);
    struct arming *arming = thread ? thread->engine_state : NULL;
    if (!arming)
        return;
    int result = call->result;
    arming->state = THREAD_IDLE;
    if (call->request.call.operation == AGENT_RELEASE) {
        arming->changes = result == -EAGAIN ? arming->changes : 0;
        arming->state = result == -EAGAIN ? THREAD_ARMED : THREAD_IDLE;
    } else if (result >= 0) {
        note_armed(session, thread, call, now_ns);
    } else if (result == -EAGAIN || result == -EDEADLK || result == -ENOEXEC) {
        session->process->wants_scan = true;
        arming->refusals += arming->refusals < UINT8_MAX;
        arming->retry_ns = arming->refusals > 8 ? now_ns + REFUSAL_RETRY_NS / 10 : 0;
        if (result == -EDEADLK) {
            arming->changes = 0;
            arming->seen_blocked += !arming->seen_blocked;
            thread->loss = LOSS_SIGNAL_BLOCKED;
        }
    } else if (result == -ESTALE) {
        session_switch(session);
    } else {
        leave_out(thread,
                  result == -EDQUOT         ? LOSS_TIMER_LIMIT
                  : result == -ENOMEM       ? LOSS_MEMORY_LIMIT
                  : result == -EPERM        ? LOSS_DENIED
                  : result == -EKEYREJECTED ? LOSS_SECCOMP
                                            : LOSS_UNSUPPORTED,
                  now_ns);
    }
}
