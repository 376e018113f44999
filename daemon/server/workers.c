#include "daemon/server/workers.h"

#include <errno.h>
#include <fcntl.h>

#include "common/base/cleanup.h"

struct workers {
    TAILQ_HEAD(, work) jobs;
    /* Carries pointers to finished jobs. There is at most one job for each connection, so the
     * pipe always has room. */
    int finished[2];
    struct event *event;
};

static void report_finished(struct work *job)
{
    if (TEMP_FAILURE_RETRY(write(job->workers->finished[1], &job, sizeof job)) != sizeof job)
        abort();
}

static void *run_job(void *argument)
{
    struct work *job = argument;
    job->run(job->context);
    report_finished(job);
    return NULL;
}

static void fill_lane(struct workers *workers, uint64_t lane)
{
    struct work *job;
    unsigned count = 0;
    TAILQ_FOREACH (job, &workers->jobs, link) {
        if (job->lane != lane || ++count > WORKERS_PER_LANE || job->started)
            continue;
        job->started = true;
        job->result = -pthread_create(&job->thread, NULL, run_job, job);
        if (job->result < 0)
            report_finished(job);
    }
}

static void join_job(struct work *job)
{
    if (job->started && job->result == 0)
        pthread_join(job->thread, NULL);
}

static void on_finished(evutil_socket_t fd, short events, void *argument)
{
    (void)events;
    struct workers *workers = argument;
    struct work *job;
    if (read(fd, &job, sizeof job) != sizeof job)
        return;
    join_job(job);
    TAILQ_REMOVE(&workers->jobs, job, link);
    fill_lane(workers, job->lane);
    job->done(job->context, job->result);
}

struct workers *workers_create(struct event_base *base)
{
    AUTO_FREE struct workers *workers = calloc(1, sizeof *workers);
    if (!workers || pipe2(workers->finished, O_CLOEXEC) < 0)
        return NULL;
    TAILQ_INIT(&workers->jobs);
    workers->event =
        event_new(base, workers->finished[0], EV_READ | EV_PERSIST, on_finished, workers);
    if (workers->event && event_add(workers->event, NULL) == 0)
        return TAKE(workers);
    workers_destroy(TAKE(workers));
    errno = ENOMEM;
    return NULL;
}

void workers_destroy(struct workers *workers)
{
    if (!workers)
        return;
    struct work *job;
    TAILQ_FOREACH (job, &workers->jobs, link)
        join_job(job);
    if (workers->event)
        event_free(workers->event);
    close(workers->finished[0]);
    close(workers->finished[1]);
    free(workers);
}

void workers_submit(struct workers *workers, struct work *job)
{
    job->workers = workers;
    job->started = false;
    TAILQ_INSERT_TAIL(&workers->jobs, job, link);
    fill_lane(workers, job->lane);
}
