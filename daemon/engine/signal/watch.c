/* Watches for what would make the signal unsafe or useless: a seccomp filter, a handler of the
 * program's, a blocked signal, or new code that could reset handlers. */
#include <signal.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/signal/session.h"

#define WATCH_INTERVAL_NS (100 * NS_PER_MS)
#define TICK_LAG_NS (10 * NS_PER_MS) /* a timer fires on the kernel's next tick */
#define SILENT_USER_NS (20 * NS_PER_MS)
enum {
    WATCHED_THREADS = 4
};

static void check_status(struct session *session, const struct procfs_status *status)
{
    if (!link_filters_are_safe(&session->link, status))
        session->shared.control->no_syscalls = session->filtered = session->news = true;
    if (!(status->caught & signal_bit(session->choice.signal)))
        session_switch(session);
}

static void check_new_code(struct session *session)
{
    session->seen_space = session->process->space_serial;
    if (session->choice.signal != SIGPROF || session->facts.may_take_over)
        return;
    choice_read_code(session->process->space, &session->facts);
    if (choice_make(session->context->sampling.signal, &session->facts).signal != SIGPROF)
        session_switch(session);
}

void watch_process(struct session *session, uint64_t now_ns)
{
    struct process *process = session->process;
    if (session->seen_space != process->space_serial)
        check_new_code(session);
    if (process->cpu_ns == session->watched_cpu_ns ||
        now_ns < session->watched_ns + WATCH_INTERVAL_NS)
        return;
    session->watched_ns = now_ns;
    session->watched_cpu_ns = process->cpu_ns;
    struct agent_notice notice;
    if (placement_read_notice(process, &session->link.placement, &notice) && notice.signal_taken) {
        session->facts.awaited |= signal_bit(session->choice.signal);
        session_switch(session);
    }
    /* Filters belong to threads, so the armed ones take turns. */
    for (size_t i = 0, seen = 0; i < session->slots.count && seen < WATCHED_THREADS; i++) {
        const struct thread *thread =
            session->slots.items[session->watch_cursor++ % session->slots.count].thread;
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

static uint64_t user_time_ns(const struct session *session, const struct thread *thread)
{
    AUTO_CLOSE int dir = procfs_open_thread(session->process->dir, thread->tid);
    struct procfs_stat stat;
    return dir >= 0 && procfs_stat(dir, &stat) == 0 ? stat.user_ns : 0;
}

bool watch_thread(struct session *session, struct thread *thread)
{
    struct arming *arming = thread->engine_state;
    if (arming->heard) {
        arming->heard = false;
        arming->heard_cpu_ns = thread->cpu_ns;
        arming->silent_user_ns = 0;
    }
    uint64_t silent_ns = thread->cpu_ns - arming->heard_cpu_ns;
    struct observation seen;
    if (silent_ns < session->process->context->period_ns + TICK_LAG_NS ||
        !arming_observe(session, thread, &seen))
        return false;
    session->process->wants_scan = true;
    check_status(session, &seen.status);
    bool blocked = seen.status.blocked & signal_bit(session->choice.signal);
    if (session->phase == SESSION_ACTIVE && !blocked && seen.effect == STOP_RUNNING) {
        /* It may be in one long system call, whose time arrives when that returns. */
        uint64_t user_ns = user_time_ns(session, thread) + 1;
        arming->silent_user_ns = arming->silent_user_ns ? arming->silent_user_ns : user_ns;
        if (user_ns < arming->silent_user_ns + SILENT_USER_NS)
            return false;
    }
    /* Only the agent can tell whether the handler is still its own; arming asks it. */
    enum loss loss = blocked ? LOSS_SIGNAL_BLOCKED : LOSS_SIGNAL_TAKEN;
    books_claim(session->process->context->books, thread->account, loss, 0, silent_ns);
    arming->state = THREAD_IDLE;
    thread->loss = loss;
    return session->phase == SESSION_ACTIVE;
}
