/* The collector thread. It alone touches targets and recordings; other threads hand it jobs. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "daemon/profiler/recording.h"

#define JOB_AGAIN 1

struct collector;

struct job {
    /* Runs on the collector thread, again after each of its rounds while it returns JOB_AGAIN. */
    int (*run)(struct collector *collector, struct job *job);
    int result;
    sem_t done;
    struct job *next;
};

struct collector {
    struct recording_services services;
    size_t memory_bytes;
    ARRAY(struct recording *) recordings; /* oldest first */
    int exit_fd;

    pthread_t thread;
    sem_t started;
    int failure;
    int wake_fd;
    struct job *_Atomic submitted; /* newest first */
    struct job *jobs;              /* oldest first */
    bool closing;
};

int collector_start(struct collector *collector, size_t memory_bytes);
/* Stops every recording, and ends the thread. */
void collector_finish(struct collector *collector);

/* From any other thread: waits for the job, and returns its result. */
int collector_submit(struct collector *collector, struct job *job);

void collector_discard(struct collector *collector, struct recording *recording);
