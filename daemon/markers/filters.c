#include "daemon/markers/filters.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/transfer.h"

#define PATIENCE_NS (200 * NS_PER_MS)       /* before a running thread will do */
#define REST_NS_PER_THREAD (10 * NS_PER_MS) /* keeps it to a few thousandths of a core */

enum aptness {
    UNFIT,
    IF_NEED_BE,
    FIT,
};

/* Sleeps with a timeout resume through restart_syscall, which the filters might kill for. */
static enum aptness judge_stop(int thread_dir)
{
    struct procfs_syscall call;
    if (procfs_syscall(thread_dir, &call) < 0)
        return UNFIT;
    enum stop_effect effect = transfer_stop_effect(&call);
    if (effect != STOP_RESUMES)
        return effect == STOP_CUTS_TRANSFER ? UNFIT : effect == STOP_RUNNING ? IF_NEED_BE : FIT;
    return call.number == SYS_read || call.number == SYS_accept || call.number == SYS_accept4 ||
                   call.number == SYS_ppoll || call.number == SYS_pselect6 ||
                   (call.number == SYS_futex && !call.arguments[3])
               ? FIT
               : UNFIT;
}

struct survey {
    struct procfs_status strictest;
    pid_t tid; /* the aptest to stop, of those with that many filters */
    enum aptness aptness;
    size_t thread_count;
};

static struct survey survey_threads(const struct process *process, int trusted)
{
    struct survey survey = {0};
    pid_list tids = {0};
    procfs_threads(process->dir, &tids);
    ARRAY_EACH (tid, &tids) {
        AUTO_CLOSE int dir = procfs_open_thread(process->dir, *tid);
        struct procfs_status status;
        if (dir < 0 || procfs_status(dir, &status) < 0 || filters_count(&status) <= trusted ||
            status.seccomp_filters < survey.strictest.seccomp_filters)
            continue;
        enum aptness aptness = judge_stop(dir);
        if (status.seccomp_filters > survey.strictest.seccomp_filters || aptness >= survey.aptness)
            survey = (struct survey){status, *tid, aptness};
        if (status.seccomp == SECCOMP_MODE_STRICT)
            break;
    }
    survey.thread_count = tids.count;
    ARRAY_FREE(&tids);
    return survey;
}

static void visit(void *context, const struct thread_stop *stop, int failure)
{
    struct filters *filters = context;
    filters->asking = false;
    if (!stop && (failure == -ESRCH || failure == -EAGAIN))
        return;
    filters->verdict = stop ? stop->marker_filters : (struct seccomp_verdict){0};
    filters->judged_count = filters->asked_count;
}

int filters_check(struct filters *filters, const struct process *process, struct tracer *tracer,
                  int trusted)
{
    if (filters->asking)
        return -EAGAIN;
    struct survey survey = survey_threads(process, trusted);
    filters->due_ns = clock_now_ns() + survey.thread_count * REST_NS_PER_THREAD;
    uint32_t count = survey.strictest.seccomp_filters;
    if (!survey.strictest.seccomp)
        return trusted;
    if (!count || count != filters->judged_count) {
        filters->verdict =
            seccomp_try(CALLS_OF_MARKERS, &survey.strictest, process->context->owner.pid);
        if (!filters->verdict.known && count && seccomp_can_read()) {
            filters->first_ns = filters->first_ns ?: clock_now_ns();
            filters->asked_count = count;
            if (survey.aptness >=
                (clock_now_ns() - filters->first_ns < PATIENCE_NS ? FIT : IF_NEED_BE))
                filters->asking =
                    tracer_request(tracer, process->pid, survey.tid, visit, filters) == 0;
            filters->due_ns = filters->asking ? 0 : filters->due_ns;
            return -EAGAIN;
        }
        filters->judged_count = count;
    }
    filters->first_ns = 0;
    return seccomp_allows(filters->verdict) ? filters_count(&survey.strictest) : -EPERM;
}

bool filters_are_overdue(const struct filters *filters)
{
    return filters->first_ns && !filters->asking &&
           clock_now_ns() - filters->first_ns > 2 * PATIENCE_NS;
}

void filters_deinit(struct filters *filters, struct tracer *tracer)
{
    if (filters->asking)
        tracer_cancel(tracer, filters);
    filters->asking = false;
}
