/* Usage: waiters [WORK_ROUNDS [TIMEOUT_MS]]
 * A thread for each way to block. Each works a little, so that it is worth sampling, then waits.
 * It counts what went wrong, under the thread's name, and carries on. */
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "tests/workloads/crew.h"

#define UNTOUCHED EDOM
#define TRANSFER_BYTES (256 << 10)

enum fault {
    INTERRUPTED,
    SHORT_WAIT,
    SHORT_TRANSFER,
    ERRNO_CHANGED,
    FAULT_COUNT
};
static const char *const fault_names[] = {"eintr", "short_wait", "short_transfer", "errno_changed"};

static long work_rounds, timeout_ms;
static struct timespec timeout;
static int epoll_fd, sockets[2], pipe_fds[2];
static __thread long faults[FAULT_COUNT];

static void count_fault(enum fault fault)
{
    char thread[16] = "", name[64];
    prctl(PR_GET_NAME, thread);
    snprintf(name, sizeof name, "%s_%s", fault_names[fault], thread);
    report(name, ++faults[fault]);
}

/* Returns the time at which the wait begins. */
FRAME static int64_t work(void)
{
    volatile int *error = &errno;
    *error = UNTOUCHED;
    spin(work_rounds);
    if (*error != UNTOUCHED)
        count_fault(ERRNO_CHANGED);
    return now_ns(CLOCK_MONOTONIC);
}

/* The call should have timed out, with `expected` in errno, no sooner than `start_ns` allows. */
static void judge(long result, int expected, int64_t start_ns)
{
    if (result < 0 && errno == EINTR) {
        count_fault(INTERRUPTED);
        return;
    }
    CHECK(result == (expected == UNTOUCHED ? 0 : -1));
    if (errno != expected)
        count_fault(ERRNO_CHANGED);
    if (now_ns(CLOCK_MONOTONIC) - start_ns < timeout_ms * MILLISECOND_NS)
        count_fault(SHORT_WAIT);
}

static void in_epoll_wait(void)
{
    struct epoll_event event;
    int64_t start_ns = work();
    judge(epoll_wait(epoll_fd, &event, 1, (int)timeout_ms), UNTOUCHED, start_ns);
}

static void in_poll(void)
{
    int64_t start_ns = work();
    judge(poll(NULL, 0, (int)timeout_ms), UNTOUCHED, start_ns);
}

/* Its mask must end with the call. */
static void in_ppoll(void)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    int64_t start_ns = work();
    judge(ppoll(NULL, 0, &timeout, &mask), UNTOUCHED, start_ns);
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGUSR2));
}

static struct timeval timeout_as_timeval(void)
{
    return (struct timeval){timeout.tv_sec, timeout.tv_nsec / 1000};
}

static void in_select(void)
{
    struct timeval limit = timeout_as_timeval();
    int64_t start_ns = work();
    judge(select(0, NULL, NULL, NULL, &limit), UNTOUCHED, start_ns);
}

static void in_nanosleep(void)
{
    int64_t start_ns = work();
    judge(nanosleep(&timeout, NULL), UNTOUCHED, start_ns);
}

static void in_futex(void)
{
    uint32_t word = 0;
    int64_t start_ns = work();
    judge(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &timeout), ETIMEDOUT, start_ns);
}

static void in_sigtimedwait(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    int64_t start_ns = work();
    judge(sigtimedwait(&set, NULL, &timeout), EAGAIN, start_ns);
}

/* Socket timeouts count ticks, which may lag the clock, so the length is not judged. */
static void in_recv(void)
{
    char byte;
    work();
    judge(recv(sockets[0], &byte, 1, 0), EAGAIN, 0);
}

static void in_pipe_write(void)
{
    static char data[TRANSFER_BYTES];
    work();
    ssize_t count = write(pipe_fds[1], data, sizeof data);
    if (count != sizeof data)
        count_fault(count < 0 && errno == EINTR ? INTERRUPTED : SHORT_TRANSFER);
}

/* Takes about one timeout over each transfer. */
static void *drain_pipe(void *unused)
{
    static char data[TRANSFER_BYTES / 4];
    while (read(pipe_fds[0], data, sizeof data) > 0)
        usleep(timeout_ms * 1000 / 4);
    return unused;
}

int main(int argc, char **argv)
{
    work_rounds = number_argument(argc, argv, 1, 1000000);
    timeout_ms = number_argument(argc, argv, 2, 8);
    timeout = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * MILLISECOND_NS};

    struct timeval limit = timeout_as_timeval();
    CHECK((epoll_fd = epoll_create1(0)) >= 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    CHECK(pipe(pipe_fds) == 0);
    start_thread(drain_pipe, NULL);

    struct job jobs[] = {JOB(in_epoll_wait),   JOB(in_poll),      JOB(in_ppoll),
                         JOB(in_select),       JOB(in_nanosleep), JOB(in_futex),
                         JOB(in_sigtimedwait), JOB(in_recv),      JOB(in_pipe_write)};
    RUN_CREW(jobs);
    return succeed();
}
