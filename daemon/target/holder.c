#include "daemon/target/holder.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/priority.h"
#include "daemon/target/procfs.h"
#include "daemon/target/stop.h"

#define LAST_PATIENCE_NS                                                                           \
    (10 * NS_PER_S) /* for threads to reach their stop, once the daemon is gone */

struct tracee {
    pid_t pid, tid;
    bool own_child; /* its exit status is not ours to take */
    bool reported, held, spoiled;
    bool mending; /* it is making the rest of a transfer */
    struct stop_history history;
    struct stop_mending rest;
};

struct holder {
    int socket; /* -1 once the daemon is gone */
    ARRAY(struct tracee) tracees;
    sigset_t open_mask; /* the thread's mask, without SIGCHLD */
    volatile sig_atomic_t seizing;
    bool reads_filters;
};

static _Thread_local struct holder *this_threads_holder; /* for the signal handler */

/* WNOWAIT matters: a signal that stopped a tracee is lost if its stop was waited for and the
 * tracer then dies. */
static int peek(pid_t tid, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(P_PID, tid, info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
}

static bool has_exited(const siginfo_t *info)
{
    return info->si_pid && info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED;
}

static void reap(const struct tracee *tracee)
{
    siginfo_t info;
    if (!tracee->own_child && peek(tracee->tid, &info) == 0 && has_exited(&info))
        waitid(P_PID, tracee->tid, &info, WEXITED | WNOHANG | __WALL);
}

/* An exec waits for its dead sibling threads to be reaped, holding a lock that PTRACE_SEIZE takes.
 * So this must be able to run in the middle of that call. */
static void on_child(int signal)
{
    (void)signal;
    int saved_errno = errno;
    if (this_threads_holder && this_threads_holder->seizing)
        ARRAY_EACH (tracee, &this_threads_holder->tracees)
            reap(tracee);
    errno = saved_errno;
}

static void report(struct holder *holder, struct tracee *tracee, int result,
                   const struct thread_stop *stop)
{
    struct holder_report message = {tracee->tid, result};
    if (stop)
        message.stop = *stop;
    if (!tracee->reported)
        send(holder->socket, &message, sizeof message, MSG_NOSIGNAL);
    tracee->reported = true;
}

static struct tracee *find(struct holder *holder, pid_t tid)
{
    ARRAY_EACH (tracee, &holder->tracees)
        if (tracee->tid == tid)
            return tracee;
    return NULL;
}

static void forget(struct holder *holder, struct tracee *tracee)
{
    *tracee = holder->tracees.items[--holder->tracees.count];
}

/* EPERM is also the answer for a thread that has exited, or that another holder has just now. */
static bool is_passing(pid_t tid, int failure)
{
    AUTO_CLOSE int dir = procfs_open(tid);
    struct procfs_status status;
    return failure == -ESRCH || dir < 0 || procfs_status(dir, &status) < 0 || status.state == 'Z' ||
           status.state == 'X' || (status.tracer && holder_has_id(status.tracer));
}

bool holder_has_id(pid_t tid)
{
    AUTO_CLOSE int dir = procfs_open(tid);
    struct procfs_stat stat;
    return dir < 0 || procfs_stat(dir, &stat) < 0 || !strcmp(stat.name, HOLDER_NAME);
}

static void seize(struct holder *holder, const struct holder_order *order)
{
    siginfo_t info;
    struct tracee tracee = {order->pid, order->tid,
                            order->tid == order->pid && peek(order->tid, &info) == 0};
    if (find(holder, order->tid) ||
        ARRAY_RESERVE(&holder->tracees, holder->tracees.count + 1) < 0) {
        report(holder, &tracee, -EAGAIN, NULL);
        return;
    }
    sigset_t closed;
    holder->seizing = true;
    pthread_sigmask(SIG_SETMASK, &holder->open_mask, &closed);
    int result = ptrace(PTRACE_SEIZE, order->tid, NULL, PTRACE_O_TRACESYSGOOD) < 0 ? -errno : 0;
    if (result == 0) {
        stop_prepare(order->tid, &tracee.history);
        ptrace(PTRACE_INTERRUPT, order->tid, NULL, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &closed, NULL);
    holder->seizing = false;
    if (result < 0)
        report(holder, &tracee, is_passing(order->tid, result) ? -EAGAIN : result, NULL);
    else
        holder->tracees.items[holder->tracees.count++] = tracee;
}

/* Returns whether it is gone from here. That fails if it was killed, and is still to be reaped. */
static bool detach(struct tracee *tracee, long signal)
{
    tracee->held = tracee->mending = false;
    return ptrace(PTRACE_DETACH, tracee->tid, NULL, signal) == 0;
}

/* A thread that is not sent to a stub makes the rest of a cut transfer under ptrace.
 * That must not be broken off, so a holder that ends with the daemon does not begin it. */
static bool let_go(struct tracee *tracee)
{
    tracee->held = false;
    tracee->mending =
        gettid() == getpid() && stop_begin_mending(tracee->tid, &tracee->history, &tracee->rest);
    if (!tracee->mending)
        stop_release(tracee->tid, &tracee->history);
    return !tracee->mending && detach(tracee, 0);
}

static void obey(struct holder *holder, const struct holder_order *order)
{
    struct tracee *tracee = find(holder, order->tid);
    if (order->verb == HOLDER_STOP)
        seize(holder, order);
    if (order->verb == HOLDER_STOP || !tracee || !tracee->held)
        return;
    if (order->verb == HOLDER_POKE) {
        for (size_t i = 0; i * sizeof(long) < order->bytes; i++)
            tracee->spoiled |= ptrace(PTRACE_POKETEXT, order->tid,
                                      order->address + i * sizeof(long), order->words[i]) < 0;
        return;
    }
    bool redirected = order->verb == HOLDER_REDIRECT && !tracee->spoiled &&
                      stop_redirect(order->tid, &order->registers);
    if (redirected ? detach(tracee, 0) : let_go(tracee))
        forget(holder, tracee);
}

/* A thread that calls exec takes the leader's id, and is still traced under that. */
static bool follow_exec(struct tracee *tracee)
{
    AUTO_CLOSE int dir = procfs_open(tracee->pid);
    struct procfs_status status;
    if (tracee->tid == tracee->pid || dir < 0 || procfs_status(dir, &status) < 0 ||
        status.tracer != gettid())
        return false;
    tracee->tid = tracee->pid;
    tracee->own_child = status.parent == getpid();
    /* A seize that waited for the exec was followed by an interrupt under the former id. */
    ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    return true;
}

/* Returns whether it is gone from here. */
static bool serve(struct holder *holder, struct tracee *tracee)
{
    siginfo_t info;
    while (peek(tracee->tid, &info) < 0) {
        report(holder, tracee, -EAGAIN, NULL);
        if (!follow_exec(tracee))
            return true;
    }
    if (has_exited(&info)) {
        reap(tracee);
        report(holder, tracee, -EAGAIN, NULL);
        return true;
    }
    if (!info.si_pid || (tracee->held && holder->socket >= 0))
        return false;
    bool at_call = info.si_status == (SIGTRAP | 0x80);
    long signal = at_call || info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    if (tracee->mending)
        return !stop_continue_mending(tracee->tid, &tracee->rest, at_call) &&
               detach(tracee, signal);
    struct thread_stop stop;
    if (!stop_read(tracee->tid, &tracee->history, at_call, signal, &stop))
        return false;
    stop.filters = holder->reads_filters ? seccomp_read(CALLS_OF_AGENT, tracee->tid)
                                         : (struct seccomp_verdict){0};
    stop.hook_filters =
        stop.filters.known ? seccomp_read(CALLS_OF_HOOKS, tracee->tid) : stop.filters;
    stop.marker_filters =
        stop.filters.known ? seccomp_read(CALLS_OF_MARKERS, tracee->tid) : stop.filters;
    tracee->held = !signal && !tracee->reported && holder->socket >= 0;
    report(holder, tracee, tracee->held ? 0 : -EAGAIN, &stop);
    return !tracee->held && (signal ? detach(tracee, signal) : let_go(tracee));
}

void holder_run(int socket)
{
    struct holder holder = {.socket = socket, .reads_filters = seccomp_can_read()};
    this_threads_holder = &holder;
    priority_ask_for_short_slice();
    pthread_sigmask(SIG_SETMASK, NULL, &holder.open_mask);
    sigdelset(&holder.open_mask, SIGCHLD);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child, .sa_flags = SA_RESTART}, NULL);
    for (uint64_t deadline_ns = 0;;) {
        struct holder_order order;
        ssize_t got = -1;
        while (holder.socket >= 0 &&
               (got = recv(holder.socket, &order, sizeof order, MSG_DONTWAIT)) > 0)
            obey(&holder, &order);
        if (holder.socket >= 0 && (got == 0 || errno != EAGAIN)) {
            cleanup_close(&holder.socket);
            deadline_ns = clock_now_ns() + LAST_PATIENCE_NS;
        }
        bool mending = false;
        for (size_t i = holder.tracees.count; i-- > 0;) {
            if (serve(&holder, &holder.tracees.items[i]))
                forget(&holder, &holder.tracees.items[i]);
            else
                mending |= holder.tracees.items[i].mending;
        }
        /* A thread that is mending has to be seen through: its registers are not its own. */
        if (holder.socket < 0 &&
            (!holder.tracees.count || (!mending && clock_now_ns() > deadline_ns)))
            break;
        ppoll(&(struct pollfd){.fd = holder.socket, .events = POLLIN}, 1,
              holder.socket < 0 ? &(struct timespec){1, 0} : NULL, &holder.open_mask);
    }
    this_threads_holder = NULL;
    ARRAY_FREE(&holder.tracees);
}
