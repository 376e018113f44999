#include "daemon/profiler/collector.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/priority.h"

enum {
    IDLE_IMAGES_KEPT = 64,
    SAMPLES_SHARE = 32, /* one recording's timestamps take at most this part of the cap */
    TREE_PERCENT = 35,  /* of the cap; the rest is for tables that double, and for a snapshot */
    LEAVES_PERCENT = 42,
};

/* Returns whether a job has come or gone, and so may have given the recordings work. */
static bool run_jobs(struct collector *collector)
{
    struct job **end = &collector->jobs;
    while (*end)
        end = &(*end)->next;
    struct job *job = atomic_exchange(&collector->submitted, NULL);
    bool changed = job != NULL;
    while (job) {
        struct job *older = job->next;
        job->next = *end;
        *end = job;
        job = older;
    }
    for (struct job **link = &collector->jobs; (job = *link);) {
        job->result = job->run(collector, job);
        if (job->result == JOB_AGAIN) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        changed = true;
        sem_post(&job->done);
    }
    return changed;
}

static void share_memory(struct collector *collector)
{
    size_t bytes = 0, percent_bytes = collector->memory_bytes / 100;
    ARRAY_EACH (recording, &collector->recordings)
        bytes += recording_bytes(*recording);
    enum store_room room = bytes < percent_bytes * TREE_PERCENT     ? ROOM_PLENTY
                           : bytes < percent_bytes * LEAVES_PERCENT ? ROOM_FOR_LEAVES
                                                                    : ROOM_NONE;
    ARRAY_EACH (recording, &collector->recordings)
        recording_set_room(*recording, room);
}

/* Returns when the thread has to wake, or UINT64_MAX if no recording is open. */
static uint64_t attend_recordings(struct collector *collector)
{
    uint64_t wake_ns = UINT64_MAX;
    ARRAY_EACH (each, &collector->recordings) {
        struct recording *recording = *each;
        if (recording->phase == RECORDING_CLOSED)
            continue;
        uint64_t delay_ns = recording_attend(recording);
        tracer_linger(collector->services.tracer);
        if (recording->phase == RECORDING_CLOSED) {
            delay_ns = 0; /* a job may be waiting for this */
            if (recording->outlived)
                eventfd_write(collector->exit_fd, 1);
        }
        uint64_t due_ns = clock_now_ns() + delay_ns;
        wake_ns = due_ns < wake_ns ? due_ns : wake_ns;
    }
    return wake_ns;
}

static void *run(void *argument)
{
    struct collector *collector = argument;
    pthread_setname_np(pthread_self(), "profd-collector");
    priority_ask_for_short_slice();
    collector->failure = tracer_create(&collector->services.tracer);
    sem_post(&collector->started);
    while (!collector->failure) {
        uint64_t wake_ns = attend_recordings(collector);
        if (collector->closing && wake_ns == UINT64_MAX)
            break;
        bool changed = run_jobs(collector);
        share_memory(collector);
        module_cache_trim(collector->services.modules, IDLE_IMAGES_KEPT);
        uint64_t now_ns = clock_now_ns(),
                 timeout_ns = changed || wake_ns < now_ns ? 0 : wake_ns - now_ns;
        /* A waiting job may have opened a recording that has not been attended yet. */
        if (collector->jobs && timeout_ns > NS_PER_MS)
            timeout_ns = NS_PER_MS;
        else if (timeout_ns && wake_ns == UINT64_MAX)
            timeout_ns = UINT64_MAX;
        eventfd_t count;
        if (tracer_wait(collector->services.tracer, collector->wake_fd, timeout_ns))
            eventfd_read(collector->wake_fd, &count);
    }
    while (collector->recordings.count)
        collector_discard(collector, collector->recordings.items[collector->recordings.count - 1]);
    tracer_destroy(collector->services.tracer);
    return NULL;
}

static void release(struct collector *collector)
{
    module_cache_destroy(collector->services.modules);
    ARRAY_FREE(&collector->recordings);
    cleanup_close(&collector->wake_fd);
    cleanup_close(&collector->exit_fd);
}

int collector_start(struct collector *collector, size_t memory_bytes)
{
    *collector = (struct collector){
        .services.sample_limit = memory_bytes / SAMPLES_SHARE / sizeof(struct profile_sample),
        .memory_bytes = memory_bytes,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .exit_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    int result = collector->wake_fd < 0 || collector->exit_fd < 0 ? -errno : 0;
    sem_init(&collector->started, 0, 0);
    /* The caller's signals are not for these threads. */
    sigset_t all, own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    if (result == 0)
        result = module_cache_create(&collector->services.modules);
    if (result == 0)
        result = -pthread_create(&collector->thread, NULL, run, collector);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    if (result == 0) {
        while (sem_wait(&collector->started) < 0)
            continue;
        result = collector->failure;
        if (result < 0)
            pthread_join(collector->thread, NULL);
    }
    if (result < 0)
        release(collector);
    return result;
}

static int stop_all(struct collector *collector, struct job *job)
{
    (void)job;
    ARRAY_EACH (recording, &collector->recordings)
        recording_stop(*recording);
    collector->closing = true;
    return 0;
}

void collector_finish(struct collector *collector)
{
    collector_submit(collector, &(struct job){.run = stop_all});
    pthread_join(collector->thread, NULL);
    release(collector);
}

int collector_submit(struct collector *collector, struct job *job)
{
    sem_init(&job->done, 0, 0);
    job->next = collector->submitted;
    while (!atomic_compare_exchange_weak(&collector->submitted, &job->next, job))
        continue;
    eventfd_write(collector->wake_fd, 1);
    while (sem_wait(&job->done) < 0)
        continue;
    sem_destroy(&job->done);
    return job->result;
}

void collector_discard(struct collector *collector, struct recording *recording)
{
    size_t count = 0;
    ARRAY_EACH (each, &collector->recordings)
        if (*each != recording)
            collector->recordings.items[count++] = *each;
    collector->recordings.count = count;
    recording_destroy(recording);
}
