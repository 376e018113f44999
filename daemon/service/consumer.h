/* A part of the daemon that has a section in the config file, and may take closed windows.
 *
 * `window` is called on the keeper's thread and all else on the event loop's, but never two of a
 * consumer's functions at once. None of them may wait for the network. */
#pragma once

#include "common/profile/profile.h"
#include "daemon/service/config.h"

struct event_base;
struct keeper;
struct profiler;
struct workers;

/* All of it outlives the consumers. */
struct consumer_host {
    struct event_base *base;
    struct workers *workers;
    struct profiler *profiler;
    struct keeper *keeper;
    void *const *selves; /* in the order of `consumers` */
};

struct consumer {
    const struct config_section *section;
    /* Called at the start and at each reload. `*self` is NULL at first. `settings` is NULL if the
     * file lacks the section, and is freed at a later reload, so copy what you keep. A failure must
     * leave the former settings in force; the consumers before this one then get theirs back. */
    int (*configure)(void **self, const struct consumer_host *host, const void *settings,
                     struct error *error);
    /* A window has closed, whether or not it could be saved. The profile is named and has its
     * totals; `start_unix_ns` and `duration_ns` say which time it covers. May be NULL. */
    void (*window)(void *self, const char *service, const struct profile *profile);
    /* After the last windows. Neither this nor `window` is called while `*self` is NULL. */
    void (*destroy)(void *self);
};

/* NULL-terminated; in consumers.c. */
extern const struct consumer *const consumers[];

/* Another consumer's `self`, or NULL. On the event loop's thread. */
void *consumer_self(const struct consumer_host *host, const struct consumer *consumer);
