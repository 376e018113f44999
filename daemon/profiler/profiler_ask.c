/* The jobs that answer a small question, and change nothing. */
#include "daemon/profiler/targets.h"

struct question {
    struct job job;
    struct profiler *profiler;
    uint32_t target;
    pid_t pid;
};

/* Answers are not positive, since that would mean JOB_AGAIN. */
enum {
    NO = 0,
    YES = -1
};

static const struct recording *running_recording(const struct question *question)
{
    const struct recording *recording =
        targets_find_recording(question->profiler, question->target, NULL);
    return recording && recording->phase == RECORDING_RUNNING ? recording : NULL;
}

static int is_sampling(struct collector *collector, struct job *job)
{
    (void)collector;
    return running_recording((struct question *)job) ? YES : NO;
}

static int covers(struct collector *collector, struct job *job)
{
    (void)collector;
    const struct question *question = (struct question *)job;
    const struct recording *recording = running_recording(question);
    for (size_t i = 0; recording && i < recording->books.processes.count; i++)
        if (recording->books.processes.items[i].pid == question->pid)
            return YES;
    return NO;
}

static bool ask(struct question question)
{
    return collector_submit(&question.profiler->collector, &question.job) == YES;
}

bool profiler_is_sampling(struct profiler *profiler, uint32_t target)
{
    return ask((struct question){{is_sampling}, profiler, target});
}

bool profiler_covers(struct profiler *profiler, uint32_t target, pid_t pid)
{
    return ask((struct question){{covers}, profiler, target, pid});
}

void profiler_ping(struct profiler *profiler)
{
    profiler_is_sampling(profiler, 0);
}
