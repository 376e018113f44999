/* Watches for what would make the signal unsafe or useless: a seccomp filter, a handler of the
 * program's, a blocked signal, or new code that could reset handlers. */
#include <signal.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/session.h"

#define WATCH_INTERVAL_NS (250 * NS_PER_MS)
#define TICK_LAG_NS (10 * NS_PER_MS) /* a timer fires on the kernel's next tick */
enum {
    WATCHED_THREADS = 4,
    LATE_PERIODS = 8,
    MISSING_SCANS = 3,
    REOPENINGS = 3,
    LATE_SHARE = 20, /* one part in so many */
    MAX_FALSE_ALARMS = 5
};

static void check_status(struct session *session, const struct procfs_status *status)
{
    if (!session->filtered && !link_filters_are_safe(&session->link, status)) {
        placement_forbid_syscalls(session->process, &session->link.placement);
        session->filtered = session->news = true;
    }
    if (!(status->caught & signal_bit(session->choice.signal))) {
        session->was_reset = session->news = true;
        session_switch(session);
    }
}

static void check_new_code(struct session *session)
{
    session->watch.space_serial = session->process->space_serial;
    if (session->choice.signal != SIGPROF || session->facts.may_take_over)
        return;
    choice_read_code(session->process->space, &session->facts);
    if (choice_make(session->context->sampling.signal, &session->facts).signal != SIGPROF)
        session_switch(session);
}

bool watch_is_due(const struct session *session, uint64_t now_ns)
{
    return now_ns >= session->watch.looked_ns + WATCH_INTERVAL_NS;
}

void watch_process(struct session *session, uint64_t now_ns)
{
    struct process *process = session->process;
    if (session->watch.space_serial != process->space_serial)
        check_new_code(session);
    if (process->cpu_ns == session->watch.cpu_ns || !watch_is_due(session, now_ns))
        return;
    session->watch.looked_ns = now_ns;
    session->watch.cpu_ns = process->cpu_ns;
    struct agent_notice notice;
    if (!placement_read_notice(process, &session->link.placement, &notice))
        return;
    if (notice.signal_taken)
        session->facts.awaited |= signal_bit(session->choice.signal);
    /* A signal that the user has chosen is kept for as long as it gets through. */
    if (notice.signal_taken ||
        (notice.chained_to && session->context->sampling.signal == SIGNAL_AUTO))
        session_switch(session);
    /* Filters belong to threads, so the armed ones take turns. */
    for (size_t i = 0, seen = 0; i < session->slots.count && seen < WATCHED_THREADS; i++) {
        const struct thread *thread =
            session->slots.items[session->watch.cursor++ % session->slots.count].thread;
        if (!thread || !thread->advanced_ns)
            continue;
        seen++;
        AUTO_CLOSE int dir = procfs_open_thread(process->dir, thread->tid);
        struct procfs_status status;
        if (dir >= 0 && procfs_status(dir, &status) == 0 &&
            (status.state == 'R' || status.state == 'S'))
            check_status(session, &status);
    }
}

/* A timer fires only when the kernel's tick finds its thread running, and its signal waits for the
 * end of a system call. So silence alone proves nothing; ticks in user mode without a sample do. */
static bool handler_seems_gone(struct session *session)
{
    /* The same clock, but counting ticks in user mode: CPUCLOCK_VIRT in place of CPUCLOCK_SCHED. */
    uint64_t user_ns = clock_read_ns((session->process->clock & ~3) | 1) + 1;
    if (session->watch.heard || !session->watch.silent_user_ns)
        session->watch.silent_user_ns = user_ns;
    session->watch.heard = false;
    uint64_t patience_ns =
        session->process->context->period_ns + (TICK_LAG_NS << session->watch.false_alarms);
    if (user_ns < session->watch.silent_user_ns + patience_ns)
        return false;
    session->watch.silent_user_ns = user_ns;
    session->watch.false_alarms += session->watch.false_alarms < MAX_FALSE_ALARMS;
    return true;
}

bool watch_is_disturbed(struct session *session, struct thread *thread)
{
    struct arming *arming = thread->engine_state;
    bool often =
        arming->late_periods >= LATE_PERIODS && arming->late_periods > arming->periods / LATE_SHARE;
    /* Ticks that are neither early nor late have gone to the program's sigwait or signalfd. */
    uint64_t period_ns = session->process->context->period_ns,
             cpu_ns = thread->cpu_ns - arming->armed_cpu_ns;
    bool missing = cpu_ns > (arming->periods + 2) * period_ns + TICK_LAG_NS + cpu_ns / LATE_SHARE;
    if (arming->heard) /* a sample makes up for all that was only late */
        arming->missing_count = missing ? arming->missing_count + 1 : 0;
    bool exposed = arming->missing_count >= MISSING_SCANS || arming->opened_count >= REOPENINGS;
    arming->disturbed |= exposed && choice_may_wait(session->process->space);
    session->news |= (often || arming->disturbed) && !session->masks_often;
    session->masks_often |= often || arming->disturbed;
    return arming->disturbed;
}

bool watch_thread(struct session *session, struct thread *thread)
{
    struct arming *arming = thread->engine_state;
    if (arming->heard)
        arming->heard_cpu_ns = thread->cpu_ns;
    arming->heard = false;
    uint64_t silent_ns = thread->cpu_ns - arming->heard_cpu_ns;
    struct observation seen;
    if (silent_ns < session->process->context->period_ns + TICK_LAG_NS ||
        !admission_observe(session->process, thread, &seen))
        return false;
    session->process->wants_scan = true;
    if (seen.blocked & signal_bit(session->choice.signal))
        session->context->roster->changed_ns = clock_now_ns();
    check_status(session, &seen.status);
    enum loss loss = session->phase == SESSION_ACTIVE ? LOSS_SIGNAL_BLOCKED : LOSS_SIGNAL_TAKEN;
    if (session->phase == SESSION_ACTIVE && !(seen.blocked & signal_bit(session->choice.signal))) {
        /* Only the agent can tell whether the handler is still its own; arming asks it. */
        if (!handler_seems_gone(session))
            return false;
        loss = LOSS_SIGNAL_TAKEN;
    }
    books_claim(session->process->context->books, thread->account, loss, 0, silent_ns);
    arming->state = THREAD_IDLE;
    thread->loss = loss;
    return session->phase == SESSION_ACTIVE;
}
