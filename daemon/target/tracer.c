#include "daemon/target/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/procfs.h"
#include "daemon/target/restart_x86_64.h"

#define LINGER_NS (500 * NS_PER_US)

struct request {
    pid_t pid, tid;
    bool own_child; /* its exit status is not ours to take */
    tracer_visit *visit;
    void *context;
};

struct tracer {
    ARRAY(struct request) requests;
    sigset_t open_mask; /* the thread's mask, without SIGCHLD */
    uint64_t requested_ns;
    volatile sig_atomic_t signalled, reaped;
    volatile sig_atomic_t seizing;
};

static _Thread_local struct tracer *this_threads_tracer; /* for the signal handler */

/* WNOWAIT matters: a signal that stopped a tracee is lost if its stop was waited for and the
 * tracer then dies. */
static int peek(pid_t tid, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(P_PID, tid, info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
}

/* A tracee of this thread's that has stopped or exited, or 0. */
static pid_t peek_any(void)
{
    siginfo_t info = {0};
    waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);
    return info.si_pid;
}

static bool has_exited(const siginfo_t *info)
{
    return info->si_pid && info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED;
}

/* An exec waits for its dead sibling threads to be reaped, holding a lock that PTRACE_SEIZE takes.
 * So this must be able to run in the middle of that call. */
static void reap_exited(int signal)
{
    (void)signal;
    struct tracer *tracer = this_threads_tracer;
    if (!tracer)
        return;
    int saved_errno = errno;
    tracer->signalled = true;
    for (size_t i = 0; tracer->seizing && i < tracer->requests.count; i++) {
        const struct request *request = &tracer->requests.items[i];
        siginfo_t info;
        if (!request->own_child && peek(request->tid, &info) == 0 && has_exited(&info))
            tracer->reaped |= waitid(P_PID, request->tid, &info, WEXITED | WNOHANG | __WALL) == 0;
    }
    errno = saved_errno;
}

int tracer_create(struct tracer **tracer)
{
    *tracer = this_threads_tracer = calloc(1, sizeof **tracer);
    if (!*tracer)
        return -ENOMEM;
    pthread_sigmask(SIG_SETMASK, NULL, &(*tracer)->open_mask);
    sigdelset(&(*tracer)->open_mask, SIGCHLD);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_exited, .sa_flags = SA_RESTART},
              NULL);
    return 0;
}

void tracer_destroy(struct tracer *tracer)
{
    this_threads_tracer = NULL;
    if (tracer)
        ARRAY_FREE(&tracer->requests);
    free(tracer);
}

static bool is_own_child(pid_t pid)
{
    siginfo_t info;
    return peek(pid, &info) == 0;
}

int tracer_request(struct tracer *tracer, pid_t pid, pid_t tid, tracer_visit *visit, void *context)
{
    ARRAY_EACH (request, &tracer->requests)
        if (request->tid == tid)
            return -EAGAIN;
    if (ARRAY_RESERVE(&tracer->requests, tracer->requests.count + 1) < 0)
        return -ENOMEM;
    struct request request = {pid, tid, tid == pid && is_own_child(pid), visit, context};
    sigset_t closed;
    tracer->seizing = true;
    pthread_sigmask(SIG_SETMASK, &tracer->open_mask, &closed);
    int result = ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0 ? -errno : 0;
    if (result == 0)
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    pthread_sigmask(SIG_SETMASK, &closed, NULL);
    tracer->seizing = false;
    if (result < 0)
        return result;
    tracer->requested_ns = clock_now_ns();
    return ARRAY_PUSH(&tracer->requests, request);
}

void tracer_cancel(struct tracer *tracer, const void *context)
{
    ARRAY_EACH (request, &tracer->requests)
        if (request->context == context)
            request->visit = NULL;
}

static void visit_once(struct request *request, const struct user_regs_struct *registers)
{
    tracer_visit *visit = TAKE(request->visit);
    if (visit)
        visit(request->context, registers);
}

/* A thread that calls exec takes the leader's id, and is still traced under that. */
static bool follow_exec(struct request *request)
{
    AUTO_CLOSE int dir = procfs_open(request->pid);
    struct procfs_status status;
    if (request->tid == request->pid || dir < 0 || procfs_status(dir, &status) < 0 ||
        status.tracer != gettid())
        return false;
    request->tid = request->pid;
    request->own_child = status.parent == getpid();
    return true;
}

/* Returns whether the request is over. */
static bool serve(struct request *request)
{
    siginfo_t info;
    while (peek(request->tid, &info) < 0) {
        visit_once(request, NULL);
        if (!follow_exec(request))
            return true;
    }
    if (has_exited(&info)) {
        if (!request->own_child)
            waitid(P_PID, request->tid, &info, WEXITED | WNOHANG | __WALL);
        visit_once(request, NULL);
        return true;
    }
    struct user_regs_struct registers;
    if (!info.si_pid || ptrace(PTRACE_GETREGS, request->tid, NULL, &registers) < 0)
        return false;
    if (restart_cure_eintr(&registers))
        ptrace(PTRACE_SETREGS, request->tid, NULL, &registers);
    long signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    visit_once(request, signal ? NULL : &registers);
    /* This fails if the thread was killed meanwhile; then it is still to be reaped. */
    return ptrace(PTRACE_DETACH, request->tid, NULL, signal) == 0;
}

/* Serves one request, or each if `tid` is 0. Returns whether any is over. */
static bool serve_matching(struct tracer *tracer, pid_t tid)
{
    size_t count = tracer->requests.count;
    for (size_t i = count; i-- > 0;)
        if ((!tid || tracer->requests.items[i].tid == tid) && serve(&tracer->requests.items[i]))
            tracer->requests.items[i] = tracer->requests.items[--tracer->requests.count];
    return tracer->requests.count < count;
}

void tracer_poll(struct tracer *tracer)
{
    tracer->signalled = false;
    while (tracer->requests.count) {
        pid_t tid = tracer->reaped ? 0 : peek_any();
        if (!tid && !tracer->reaped)
            return;
        tracer->reaped = false;
        /* What is not found by its id has changed that in an exec, or hides the others. */
        if (!tid || !serve_matching(tracer, tid)) {
            serve_matching(tracer, 0);
            return;
        }
    }
}

bool tracer_wait(struct tracer *tracer, int fd, uint64_t timeout_ns)
{
    struct timespec timeout = clock_timespec(tracer->signalled ? 0 : timeout_ns);
    bool forever = timeout_ns == UINT64_MAX && !tracer->signalled;
    int ready = ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, forever ? NULL : &timeout,
                      &tracer->open_mask);
    tracer_poll(tracer);
    return ready > 0;
}

void tracer_linger(struct tracer *tracer)
{
    for (uint64_t waited_ns;
         tracer->requests.count && (waited_ns = clock_now_ns() - tracer->requested_ns) < LINGER_NS;)
        tracer_wait(tracer, -1, LINGER_NS - waited_ns);
}
