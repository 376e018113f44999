/* Gets the agent into a process, and says why when that cannot be done. */
#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/random.h>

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
    struct error *error = &session->error;
    pid_t pid = session->process->pid;
    enum loss loss = LOSS_UNSUPPORTED;
    struct procfs_status status = {0};
    if (failure == -EPERM && procfs_status(session->process->view, &status) == 0 && status.tracer) {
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
        if (access_check(&session->process->context->owner, pid, error) == 0)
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
        const char *call = seccomp_forbidden_call(session->link.filters);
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
    session_fail(session, loss, failure);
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

/* Nearly every stack passes through these two, and one that is too large to copy needs their rows.
 */
static void ask_for_main_rows(struct process *process)
{
    ARRAY_EACH (mapping, &process->space->mappings)
        if (mapping->has_elf &&
            (process->entry_point - mapping->start < mapping->end - mapping->start ||
             !strncmp(module_soname(mapping->image->module), "libc.so", 7)))
            address_space_use(process->space, mapping);
}

/* Reading filters takes a stop, which is not worth it while BPF can do all that was asked. */
static bool may_read_filters(const struct session *session)
{
    return session->context->sampling.engine == ENGINE_SIGNAL && seccomp_can_read();
}

/* False if they rule the agent out; true also if the first stop is to decide. */
static bool check_filters(struct session *session, const struct procfs_status *status)
{
    struct link *link = &session->link;
    if (!seccomp_forbidden_call(link->filters))
        link->filters = seccomp_try(status, session->process->context->owner.pid);
    if (seccomp_allows(link->filters))
        link->safe_filters = status->seccomp_filters;
    return link->filters.known
               ? seccomp_allows(link->filters)
               : status->seccomp == SECCOMP_MODE_FILTER && may_read_filters(session);
}

int setup_check(struct session *session)
{
    struct process *process = session->process;
    struct procfs_status status;
    session->failure = 0;
    session->loss = LOSS_NONE;
    /* Two daemons must not write stubs at once. The lock goes when its holder dies. */
    if (flock(process->memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(session, -EBUSY);
    if (placement_survey(process, &session->link.placement) < 0 ||
        procfs_status(process->view, &status) < 0)
        return -EAGAIN;
    if (status.tracer && !holder_has_id(status.tracer))
        return fail(session, -EPERM);
    if (!link_filters_are_safe(&session->link, &status) && !check_filters(session, &status))
        return fail(session, -EKEYREJECTED);
    session->setup.out_of_reach |= status.uids[3] != geteuid();
    if (clock_now_ns() > process->refreshed_ns + NS_PER_MS)
        process_refresh(process);
    ask_for_main_rows(process);
    int result = choose_signal(session, &status);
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
                !arming_observe(session, thread, &seen))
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
    if (getrandom(&session->id, sizeof session->id, 0) < 0)
        session->id = clock_now_ns();
    session->id |= 1;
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
