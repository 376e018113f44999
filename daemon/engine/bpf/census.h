/* The processes and threads that the BPF engine covers, and their place in the books.
 *
 * Where a roster looks at procfs, a census is told by the kernel's events, so it also knows
 * processes that were gone before anyone could look. It reads procfs only for those that were there
 * before it, and for the time of live threads since their last sample. Collector thread only. */
#pragma once

#include "daemon/engine/bpf/code_log.h"
#include "daemon/engine/bpf/events.h"
#include "daemon/engine/bpf/weigher.h"
#include "daemon/recording/process.h"

struct member_thread {
    pid_t tid;
    uint32_t account;         /* PROFILE_NONE until it needs one */
    uint64_t cpu_ns, read_ns; /* its time over its life, and when that was read */
    uint64_t unbooked_ns;     /* the part of that which waits for an account */
    char name[EVENT_NAME_BYTES];
    bool superseded; /* it has called exec, and goes on under its leader's id */
    struct balance balance;
    struct stack_memo memo;
};

struct member {
    pid_t pid, parent_pid;
    uint32_t record; /* in the books */
    char name[EVENT_NAME_BYTES];
    uint64_t since_ns;  /* what happened before is not counted */
    uint64_t ending_ns; /* when it was found to be on its way out, or 0 */
    bool ended;         /* it goes at the next sweep */
    bool leader_exited;

    /* Over its life: what the books have been given, and the sum of its threads' readings. */
    uint64_t booked_ns, summed_ns;
    uint64_t clock_ns; /* at the last look */
    ARRAY(struct member_thread) threads;
    struct map thread_index;

    struct address_space *space; /* shared with the processes that it has forked */
    uint32_t space_serial;
    uint64_t next_reading_ns; /* of its mappings from procfs */
    bool space_doubtful, denied;
};

/* Zeroed when empty, but for the first two fields. */
struct census {
    struct process_context *context;
    struct weigher weigher;
    ARRAY(struct member *) members;
    struct map index;
    bool has_ending;
};

/* census.c. What returns a pointer returns NULL when memory is short. */
void census_deinit(struct census *census);
struct member *census_find(const struct census *census, pid_t pid);
/* A process that has not run yet. It replaces any that has its pid. With a `record` of
 * PROFILE_NONE, it gets a new one. */
struct member *census_add(struct census *census, pid_t pid, pid_t parent_pid, uint32_t record);
/* `command` may be NULL. */
void census_name(struct census *census, struct member *member, const char *name,
                 const char *command);
void census_end(struct census *census, struct member *member, bool now);
/* Removes the processes that have ended, and calls `gone` for each. */
void census_sweep(struct census *census, void (*gone)(void *context, pid_t pid), void *context);

/* census_time.c. A thread's address holds until another of its process comes or goes. */
/* Finds or adds a thread, and charges its time up to `cpu_ns`, as read at `time_ns`. */
struct member_thread *census_charge(struct census *census, struct member *member, pid_t tid,
                                    uint64_t cpu_ns, uint64_t time_ns);
struct member_thread *census_thread(struct member *member, pid_t tid);
/* The thread's account, which it gets now if it has none; PROFILE_NONE when memory is short. */
uint32_t census_account(struct census *census, struct member *member, struct member_thread *thread,
                        const char *name);
void census_exit(struct census *census, struct member *member, const struct event *exit);
/* Counts a live process from now on. Returns whether it is still there. */
bool census_begin(struct member *member);
/* After that: takes over the accounts that the process has in a roster. With `continues`, what it
 * has run since the roster's last readings is charged too. */
void census_succeed(struct census *census, struct member *member, const struct process *known,
                    bool continues);
/* Moves the beginning back to an event of its leader's; ends the counting at one. */
void census_begin_at(struct member *member, const struct event *event);
void census_leave(struct census *census, struct member *member, const struct event *event);
/* Charges what it has run since its last events. */
void census_settle(struct census *census, struct member *member);

/* census_code.c */
/* Reads its name and its mappings from procfs. */
void census_read_code(struct census *census, struct member *member);
void census_inherit_code(struct member *child, const struct member *parent);
void census_change_code(struct census *census, struct member *member,
                        const struct code_change *change);
/* Reads the mappings again if they cannot be right, as when `pc` is in none. */
void census_check_code(struct census *census, struct member *member, uint64_t pc);
