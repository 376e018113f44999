/* What the parts of the watcher share. Times are the profile's. */
#pragma once

#include "common/base/clock.h"
#include "daemon/recording/live_stack.h"
#include "daemon/wall/time_sheet.h"
#include "daemon/wall/watcher.h"

struct watched_thread {
    pid_t tid;
    uint32_t account;
    int schedstat, syscall; /* -1 while they are not kept open */
    uint64_t hot_until_ns;  /* it is read at every look */
    bool begun;             /* its sheet has a first reading */
    bool lacks_stack;       /* of its present wait, for want of unwind rows */
    bool zombie;            /* a leader that has exited before the others */
    bool has_switches;
    uint64_t switches; /* voluntary ones, when it was first seen to run since the last flush */
    struct time_sheet sheet;
    struct stack_memo memo;
};

typedef ARRAY(struct watched_thread *) watched_threads;

struct watched_process {
    struct process process; /* for its image alone: it has no threads, and charges nothing */
    uint64_t stack_start;   /* of the program that the image is of */
    watched_threads threads, hot;
    struct map thread_index;
    uint64_t clock_ns, next_clock_ns;
    bool clock_is_fresh; /* the last look has read it, as a sweep needs */
    uint64_t known_ns;   /* what its clock reads unless a thread has run unseen */
    uint64_t quiet_ns;   /* until then, the threads that are not hot have not run */
    uint64_t listed_ns;
    bool has_markers; /* it uses profd.h */
    bool owes_sweep, gone;
};

struct watcher {
    const struct engine_context *context;
    struct intake *intake;
    struct process_context shared;
    struct live_walker walker;
    int descriptor_limit; /* of those that are kept open */

    size_t followed; /* of the books' processes */
    ARRAY(struct watched_process *) processes;
    watched_threads by_account; /* NULL where there is none */
    watched_threads ended;      /* they wait for their last CPU samples */
    struct map sure_nodes;      /* of stacks that were read while their thread stood still */

    uint64_t next_look_ns, looked_ns;
    uint64_t look_debt_ns, sweep_debt_ns;
    bool stirred;     /* since the last tick */
    uint64_t slow_ns; /* spent between looks that were far apart */
};

static inline uint64_t watcher_now(const struct watcher *watcher)
{
    return intake_time(watcher->intake, clock_now_ns());
}

static inline struct books_account *watched_account(const struct watcher *watcher,
                                                    const struct watched_thread *thread)
{
    return &watcher->intake->books->accounts.items[thread->account];
}

static inline bool watched_thread_is_hot(const struct watched_thread *thread)
{
    return thread->lacks_stack || thread->hot_until_ns > thread->sheet.looked_ns;
}

/* watcher.c: keep `by_account`. The first returns 0 or -ENOMEM. */
int watcher_list_thread(struct watcher *watcher, struct watched_thread *thread);
/* Also destroys it. */
void watcher_drop_thread(struct watcher *watcher, struct watched_thread *thread);

/* watched_process.c */
/* NULL if it is gone, or memory is short. */
struct watched_process *watched_process_create(struct watcher *watcher, uint32_t record);
/* Its threads go to the watcher's `ended`. */
void watched_process_destroy(struct watcher *watcher, struct watched_process *watched);
/* Looks at its hot threads, and sets `owes_sweep` and `gone`. Returns whether it has run. */
bool watched_process_look(struct watcher *watcher, struct watched_process *watched);
/* Looks at the other threads, and for new ones. */
void watched_process_sweep(struct watcher *watcher, struct watched_process *watched);
/* Opens the image anew if it has been replaced. Returns whether it was still the right one. */
bool watched_process_verify(struct watched_process *watched);

/* watched_thread.c */
/* Returns false if it has exited. */
bool watched_thread_look(struct watcher *watcher, struct watched_process *watched,
                         struct watched_thread *thread);
/* Tells its sheet if it has not blocked since it was first seen to run. */
void watched_thread_check_switches(const struct watched_process *watched,
                                   struct watched_thread *thread);
void watched_thread_destroy(struct watched_thread *thread);
