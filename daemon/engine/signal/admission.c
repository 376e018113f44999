#include "daemon/engine/signal/admission.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "daemon/target/seccomp.h"

enum {
    CANDIDATES = 16
};

/* False if they rule the agent out; true also if the first stop is to decide. */
static bool check_filters(struct link *link, const struct procfs_status *status, bool may_read)
{
    if (!seccomp_forbidden_call(link->filters))
        link->filters = seccomp_try(link->needs, status, link->process->context->owner.pid);
    if (seccomp_allows(link->filters))
        link->safe_filters = status->seccomp_filters;
    return link->filters.known ? seccomp_allows(link->filters)
                               : status->seccomp == SECCOMP_MODE_FILTER && may_read;
}

int admission_check(struct link *link, bool may_read_filters, struct procfs_status *status)
{
    struct process *process = link->process;
    /* Two daemons must not write stubs at once. The lock goes when its holder dies. */
    if (flock(process->memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return -EBUSY;
    if (placement_survey(process, &link->placement) < 0 || procfs_status(process->view, status) < 0)
        return -EAGAIN;
    if (status->tracer && !holder_has_id(status->tracer))
        return -EPERM;
    return link_filters_are_safe(link, status) || check_filters(link, status, may_read_filters)
               ? 0
               : -EKEYREJECTED;
}

enum loss admission_explain(const struct link *link, int failure, struct error *error)
{
    pid_t pid = link->process->pid;
    enum loss loss = LOSS_UNSUPPORTED;
    struct procfs_status status = {0};
    if (failure == -EPERM && procfs_status(link->process->view, &status) == 0 && status.tracer) {
        AUTO_CLOSE int dir = procfs_open(status.tracer);
        struct procfs_stat tracer = {.name = "unknown"};
        procfs_stat(dir, &tracer);
        loss = LOSS_TRACED;
        error_set(error, failure,
                  "process %d is being traced by process %d (%s), and can have only one tracer; "
                  "detach that one first",
                  pid, status.tracer, tracer.name);
    } else if (failure == -EPERM || failure == -EACCES) {
        loss = LOSS_DENIED;
        if (access_check(&link->process->context->owner, pid, error) == 0)
            error_set(error, failure,
                      "ptrace of process %d was denied, by a seccomp filter on profd or by a "
                      "security module; `profd doctor %d` says more",
                      pid, pid);
    } else if (failure == -EBUSY) {
        loss = LOSS_TRACED;
        error_set(error, failure,
                  "process %d is already being profiled by another recording or another profd; "
                  "stop that one first",
                  pid);
    } else if (failure == -EKEYREJECTED) {
        loss = LOSS_SECCOMP;
        const char *call = seccomp_forbidden_call(link->filters);
        if (call)
            error_set(error, failure,
                      "process %d has a seccomp filter that forbids the agent's %s; allow that "
                      "call, or use --engine bpf, which needs root or CAP_BPF and CAP_PERFMON",
                      pid, call);
        else
            error_set(error, failure,
                      "process %d has a seccomp filter, which might kill it for the agent's system "
                      "calls, and which only root can read; run profd as root on the host, or "
                      "under the same filter: in its container (`docker exec`), or as `profd run` "
                      "around the program",
                      pid);
    } else if (failure == -EMFILE || failure == -ENFILE) {
        loss = LOSS_DESCRIPTOR_LIMIT;
        error_set(error, failure,
                  "no descriptor is free in process %d or in profd, and the agent needs one for a "
                  "moment; raise the limit: prlimit --pid %d --nofile=4096",
                  pid, pid);
    } else if (failure == -ENOMEM) {
        loss = LOSS_MEMORY_LIMIT;
        error_set(error, failure,
                  "process %d cannot map the agent, which needs about 20 MB of address space and, "
                  "after mlockall, %d MB of locked memory; raise its limits with prlimit --pid %d "
                  "--as or --memlock",
                  pid, (AGENT_BYTES >> 20) + 1, pid);
    } else if (failure == -EADDRINUSE) {
        loss = LOSS_SIGNAL_TAKEN;
        error_set(error, failure,
                  "process %d has taken over the signal that would sample it; try another "
                  "--signal, or --engine bpf",
                  pid);
    } else if (failure == -EPROTONOSUPPORT) {
        error_set(error, failure,
                  "process %d intercepts its own system calls, so the agent's would kill it; use "
                  "--engine bpf",
                  pid);
    } else if (failure == -ENOTRECOVERABLE) {
        error_set(error, failure,
                  "process %d has a guarded control stack, which would keep its threads from "
                  "returning from the agent; use --engine bpf",
                  pid);
    } else if (failure == -EFBIG) {
        error_set(error, failure,
                  "profd's own limit on file sizes is too low for the memory that it shares with "
                  "process %d; raise it with `ulimit -f unlimited`",
                  pid);
    } else if (failure == -ETIMEDOUT) {
        loss = LOSS_NOT_ARMED;
        error_set(error, failure,
                  "profd is not getting the CPU in time to start the agent in process %d; run it "
                  "with `nice -n -10`, or use --engine bpf",
                  pid);
    } else if (failure == -ENOSPC) {
        error_set(
            error, failure,
            "process %d has no spare executable bytes to start the agent from; use --engine bpf",
            pid);
    } else {
        error_system(error, failure, "cannot start the agent in process %d", pid);
    }
    return loss;
}

bool admission_observe(const struct process *process, const struct thread *thread,
                       struct observation *seen)
{
    AUTO_CLOSE int dir = thread->gone ? -1 : procfs_open_thread(process->dir, thread->tid);
    struct procfs_syscall call;
    if (dir < 0 || procfs_status(dir, &seen->status) < 0)
        return false;
    /* If this is denied, so will the stop be, which then finds out why. */
    if (procfs_syscall(dir, &call) < 0)
        call.running = true;
    seen->effect = transfer_stop_effect(&call);
    seen->blocked = 0;
    if (call.number == SYS_rt_sigtimedwait)
        process_peek(process, call.arguments[0], &seen->blocked, sizeof seen->blocked);
    seen->blocked |= seen->status.blocked;
    return seen->status.state == 'R' || seen->status.state == 'S' ||
           (seen->status.state == 'D' && call.running);
}

bool admission_is_held_up(const struct process *process)
{
    for (size_t i = 0; i < process->threads.count && i < CANDIDATES; i++) {
        struct observation seen = {0};
        admission_observe(process, process->threads.items[i], &seen);
        if (seen.status.state == 'D' ||
            (seen.status.state == 't' && holder_has_id(seen.status.tracer)))
            return true;
    }
    return false;
}

pid_t admission_pick_thread(const struct link *link, bool to_read_filters)
{
    enum stop_effect best = STOP_CUTS_TRANSFER;
    pid_t tid = 0;
    /* Threads that have just run come first, and of the others only a few are looked at. */
    for (int pass = 0, looked = 0; pass < 2; pass++) {
        ARRAY_EACH (thread, &link->process->threads) {
            struct observation seen;
            if (best == STOP_RESUMES || (best == STOP_RUNNING && looked > CANDIDATES))
                break;
            if (((*thread)->advanced_ns == 0) != pass)
                continue;
            looked++;
            /* Filters that are not known might kill for the restart_syscall of a stopped sleep. */
            if (admission_observe(link->process, *thread, &seen) && seen.effect > best &&
                (link_filters_are_safe(link, &seen.status) ||
                 (to_read_filters && seen.effect != STOP_RESUMES))) {
                best = seen.effect;
                tid = (*thread)->tid;
            }
        }
    }
    return tid;
}
