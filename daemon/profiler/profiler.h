/* The profiler: targets, their recordings, and the collector thread that serves them.
 *
 * A target is an attached process, with its descendants if `children` is set. It has any number
 * of recordings, of which the newest may be running. Every function is thread-safe, and blocks
 * until its work is done: usually a few milliseconds, but seconds on an overloaded machine or for
 * a large snapshot. SIGCHLD must be blocked in every thread, and not ignored, before
 * profiler_create; the caller may wait for its own children only by pid and with WNOWAIT while
 * they are sampled, and may then also see their ptrace stops (CLD_TRAPPED). */
#pragma once

#include <stdio.h>

#include "common/base/error.h"
#include "common/profile/profile.h"
#include "daemon/recording/attach_request.h"

#define PROFILER_DEFAULT_MEMORY_BYTES ((size_t)256 << 20)
#define PROFILER_UID_BYTES 17
#define PROFILER_TITLE_BYTES 256

struct profiler;

struct profiler_options {
    size_t memory_bytes;           /* cap on all recordings together */
    const char *const *debug_dirs; /* NULL-terminated, or NULL; must outlive the profiler */
    FILE *progress; /* where to tell of naming that takes over a second; may be NULL */
};

enum target_state {
    TARGET_SAMPLING,
    TARGET_STOPPED,
    TARGET_DETACHED,
    TARGET_EXITED
};

static inline const char *target_state_name(enum target_state state)
{
    static const char *const names[] = {[TARGET_SAMPLING] = "sampling",
                                        [TARGET_STOPPED] = "stopped",
                                        [TARGET_DETACHED] = "detached",
                                        [TARGET_EXITED] = "exited"};
    return names[state];
}

struct target_info {
    uint32_t id;
    pid_t pid;
    uid_t owner; /* who attached it */
    char name[16];
    enum target_state state;
    struct sampling defaults; /* as given to attach */
    struct scope scope;
    bool kept; /* see struct attach_request */
};

static inline const char *target_name(const struct target_info *target)
{
    return target->scope.kind == SCOPE_PROCESS ? target->name : target->scope.name;
}

struct recording_info {
    uint32_t target;
    char uid[PROFILER_UID_BYTES];
    /* Everything but the stacks: recording, processes, threads, losses and notes. */
    struct profile ledger;
    uint64_t sampled_ns;
};

/* Oldest first. */
struct profiler_listing {
    ARRAY(struct target_info) targets;
    ARRAY(struct recording_info) recordings;
};

int profiler_create(const struct profiler_options *options, struct profiler **profiler,
                    struct error *error);
/* From now on, snapshots do without debug information that is slow to read. For shutting down. */
void profiler_hurry(struct profiler *profiler);
/* Detaches from every target. No other call may be in progress. */
void profiler_destroy(struct profiler *profiler);

/* -EEXIST if the process is attached already. A detached one gets its old target back. */
int profiler_attach(struct profiler *profiler, const struct attach_request *request,
                    uint32_t *target, struct error *error);
/* Ends the running recording, if any, and begins a new one. `title` may be NULL. */
int profiler_start(struct profiler *profiler, uint32_t target, const struct sampling *sampling,
                   const char *title, struct error *error);
/* Ends the running recording, if any, and takes the timers and the handler out of the target. */
int profiler_stop(struct profiler *profiler, uint32_t target, struct error *error);
/* Stops, and lets go of the process. Its recordings stay. */
int profiler_detach(struct profiler *profiler, uint32_t target, struct error *error);
/* Discards the target's recordings, and the target if it is detached or has exited. One that is
 * being sampled goes on in a new recording. */
int profiler_reset(struct profiler *profiler, uint32_t target, struct error *error);

/* Adds a marker to the running recording. */
int profiler_mark(struct profiler *profiler, uint32_t target, const char *name,
                  struct error *error);

int profiler_list(struct profiler *profiler, struct profiler_listing *listing, struct error *error);
void profiler_listing_deinit(struct profiler_listing *listing);

/* A named copy of a recording, with totals and ledger. `uid` NULL means the target's newest. */
int profiler_snapshot(struct profiler *profiler, uint32_t target, const char *uid,
                      struct profile *profile, struct error *error);

/* The same for the newest recording. If that is still running, as the copy then says, it goes on in
 * a new window: empty, and from the instant at which the copy ends. */
int profiler_cut(struct profiler *profiler, uint32_t target, struct profile *profile,
                 struct error *error);

bool profiler_is_sampling(struct profiler *profiler, uint32_t target);
/* Whether the target's running recording has had that process in its present window. */
bool profiler_covers(struct profiler *profiler, uint32_t target, pid_t pid);
/* Returns once the collector has done a round. */
void profiler_ping(struct profiler *profiler);

/* Every thread's present stack, named, as common/view/stacks.h describes it. Free the profile also
 * after a failure. */
int profiler_stacks(struct profiler *profiler, uint32_t target, struct profile *profile,
                    struct error *error);

/* An eventfd that is written whenever a recording ends because its processes have exited. */
int profiler_exit_fd(const struct profiler *profiler);
