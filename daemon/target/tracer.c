#include "daemon/target/tracer.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/array.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/access.h"
#include "daemon/target/procfs.h"

#define LINGER_NS (500 * NS_PER_US)
#define PARTING_BATCH 64

struct request {
    pid_t pid, tid;
    tracer_visit *visit;
    void *context;
};

struct tracer {
    int socket;  /* -1 if the holder has died, and no other could be started */
    pid_t child; /* the holder, unless that is a thread */
    ARRAY(struct request) requests;
    ARRAY(struct request) parting; /* answered; the holder does not say when it has let go */
    uint64_t requested_ns;
    bool redirected;
};

static void *run_holder(void *socket)
{
    prctl(PR_SET_NAME, HOLDER_NAME);
    holder_run((int)(intptr_t)socket);
    return NULL;
}

static int start_holder(struct tracer *tracer, bool as_process)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    /* The kernel doubles this, which makes room for a report on each of HOLDER_MAX_THREADS. */
    setsockopt(theirs, SOL_SOCKET, SO_SNDBUF, &(int){HOLDER_MAX_THREADS * 768}, sizeof(int));
    tracer->child = as_process ? fork() : -1;
    if (tracer->child == 0) {
        /* It keeps nothing of the daemon's open, and is out of the way of a kill of its group. */
        setpgid(0, 0);
        dup2(theirs, 0);
        close_range(1, ~0U, 0);
        run_holder(NULL);
        _exit(0);
    }
    pthread_t thread;
    int failure =
        tracer->child > 0 ? 0 : pthread_create(&thread, NULL, run_holder, (void *)(intptr_t)theirs);
    if (failure)
        return -failure;
    if (tracer->child < 0) {
        pthread_detach(thread);
        take_fd(&theirs);
    }
    tracer->socket = take_fd(&ours);
    return 0;
}

int tracer_create(struct tracer **result)
{
    AUTO_FREE struct tracer *tracer = calloc(1, sizeof *tracer);
    int failure = tracer ? start_holder(tracer, access_yama_scope() != 1 ||
                                                    access_has_capability(CAP_SYS_PTRACE))
                         : -ENOMEM;
    if (!failure)
        *result = TAKE(tracer);
    return failure;
}

static void end_holder(struct tracer *tracer)
{
    cleanup_close(&tracer->socket);
    /* It ends at once unless it has a thread to see to; that is not worth waiting for. */
    for (int tries = 0;
         tracer->child > 0 && tries < 200 && waitpid(tracer->child, NULL, WNOHANG) == 0; tries++)
        usleep(100);
}

void tracer_destroy(struct tracer *tracer)
{
    if (!tracer)
        return;
    end_holder(tracer);
    ARRAY_FREE(&tracer->requests);
    ARRAY_FREE(&tracer->parting);
    free(tracer);
}

static bool send_order(struct tracer *tracer, const struct holder_order *order, int flags)
{
    return send(tracer->socket, order, offsetof(struct holder_order, words) + order->bytes,
                flags | MSG_NOSIGNAL) > 0;
}

int tracer_request(struct tracer *tracer, pid_t pid, pid_t tid, tracer_visit *visit, void *context)
{
    ARRAY_EACH (request, &tracer->requests)
        if (request->tid == tid)
            return -EAGAIN;
    if (ARRAY_RESERVE(&tracer->requests, tracer->requests.count + 1) < 0)
        return -ENOMEM;
    if (tracer->requests.count == HOLDER_MAX_THREADS ||
        !send_order(tracer, &(struct holder_order){HOLDER_STOP, pid, tid}, MSG_DONTWAIT))
        return -EAGAIN;
    tracer->requested_ns = clock_now_ns();
    return ARRAY_PUSH(&tracer->requests, (struct request){pid, tid, visit, context});
}

void tracer_cancel(struct tracer *tracer, const void *context)
{
    ARRAY_EACH (request, &tracer->requests)
        if (request->context == context)
            request->visit = NULL;
}

/* A leader that exits before its other threads is not reported until they have too. */
static bool read_live_status(const struct request *request, struct procfs_status *status)
{
    AUTO_CLOSE int dir = procfs_open(request->tid);
    return dir >= 0 && procfs_status(dir, status) == 0 && status->state != 'Z' &&
           status->state != 'X';
}

static void forget_parted(struct tracer *tracer)
{
    struct procfs_status status;
    ARRAY_KEEP(request, &tracer->parting,
               read_live_status(request, &status) && status.tracer && holder_has_id(status.tracer));
}

bool tracer_holds(struct tracer *tracer, pid_t pid)
{
    struct procfs_status status;
    ARRAY_EACH (request, &tracer->requests)
        if (request->pid == pid && read_live_status(request, &status))
            return true;
    forget_parted(tracer);
    ARRAY_EACH (request, &tracer->parting)
        if (request->pid == pid)
            return true;
    return false;
}

void tracer_poke(struct tracer *tracer, pid_t tid, uint64_t address, const void *bytes,
                 size_t count)
{
    for (size_t done = 0; done < count; done += HOLDER_POKE_BYTES) {
        struct holder_order order = {
            HOLDER_POKE,    0,           tid, MIN(count - done, HOLDER_POKE_BYTES),
            address + done, .words = {0}};
        memcpy(order.words, (const char *)bytes + done, order.bytes);
        order.bytes = roundup(order.bytes, sizeof(long));
        send_order(tracer, &order, 0);
    }
}

void tracer_redirect(struct tracer *tracer, pid_t tid, const stopped_registers *registers)
{
    tracer->redirected = send_order(
        tracer,
        &(struct holder_order){HOLDER_REDIRECT, 0, tid, sizeof *registers, .registers = *registers},
        0);
}

static void take_report(struct tracer *tracer, const struct holder_report *report)
{
    struct request taken = {0};
    for (size_t i = tracer->requests.count; i-- > 0;) {
        if (tracer->requests.items[i].tid == report->tid) {
            taken = tracer->requests.items[i];
            tracer->requests.items[i] = tracer->requests.items[--tracer->requests.count];
        }
    }
    tracer->redirected = false;
    if (taken.visit)
        taken.visit(taken.context, report->result == 0 ? &report->stop : NULL, report->result);
    if (tracer->redirected)
        return;
    if (report->result == 0)
        send_order(tracer, &(struct holder_order){HOLDER_RELEASE, 0, report->tid}, 0);
    if (tracer->parting.count >= PARTING_BATCH)
        forget_parted(tracer);
    ARRAY_PUSH(&tracer->parting, taken);
}

void tracer_poll(struct tracer *tracer)
{
    struct holder_report report;
    ssize_t got;
    while ((got = recv(tracer->socket, &report, sizeof report, MSG_DONTWAIT)) > 0)
        take_report(tracer, &report);
    if (got < 0 && errno == EAGAIN)
        return;
    /* The holder was killed, and the kernel has let its threads go. */
    end_holder(tracer);
    while (tracer->requests.count)
        take_report(tracer, &(struct holder_report){tracer->requests.items[0].tid, -EAGAIN});
    start_holder(tracer, false);
}

bool tracer_wait(struct tracer *tracer, int fd, uint64_t timeout_ns)
{
    struct timespec timeout = clock_timespec(timeout_ns);
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = tracer->socket, .events = POLLIN}};
    ppoll(fds, LENGTH(fds), timeout_ns == UINT64_MAX ? NULL : &timeout, NULL);
    if (fds[1].revents)
        tracer_poll(tracer);
    return fds[0].revents;
}

void tracer_linger(struct tracer *tracer)
{
    for (uint64_t waited_ns;
         tracer->requests.count && (waited_ns = clock_now_ns() - tracer->requested_ns) < LINGER_NS;)
        tracer_wait(tracer, -1, LINGER_NS - waited_ns);
}
