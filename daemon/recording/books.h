/* The books behind a recording's ledger: CPU time that the kernel charged, against what was
 * sampled, with a reason for every difference. Others read the kernel's figures. */
#pragma once

#include <sys/types.h>

#include "common/profile/profile.h"

enum loss {
    LOSS_NONE,
    /* Time without a stack. */
    LOSS_NOT_ARMED,
    LOSS_SIGNAL_BLOCKED,
    LOSS_SIGNAL_TAKEN,
    LOSS_TIMER_LIMIT,
    LOSS_MEMORY_LIMIT,
    LOSS_DESCRIPTOR_LIMIT,
    LOSS_THREAD_LIMIT,
    LOSS_SECCOMP,
    LOSS_TRACED,
    LOSS_DENIED,
    LOSS_UNSUPPORTED,
    LOSS_32_BIT,
    LOSS_RING_FULL,
    LOSS_RING_DAMAGED,
    LOSS_SHORT_THREADS,
    LOSS_SHORT_CHILDREN,
    LOSS_BETWEEN_SAMPLES,
    /* Stacks without their outer frames. */
    LOSS_FIRST_CUT,
    LOSS_NO_UNWIND_DATA = LOSS_FIRST_CUT,
    LOSS_BAD_STACK,
    LOSS_UNKNOWN_CODE,
    LOSS_CODE_REPLACED,
    LOSS_TOO_DEEP,
    LOSS_COPY_LIMIT,
    LOSS_ROWS_LATE,
    LOSS_MEMORY_CAP,
    LOSS_COUNT,
};

struct books_process {
    pid_t pid, parent_pid;
    uint32_t name, command; /* strings of the recording's profile */
    uint64_t kernel_ns;
    uint64_t reaped_ns;       /* of the children that it has waited for */
    uint64_t known_reaped_ns; /* the part of that which has accounts of its own */
    uint32_t others;          /* the account of threads that have none, or PROFILE_NONE */
    uint64_t joined_ns;       /* if it came under cover later than it was born; CLOCK_MONOTONIC */
    bool ended;               /* it has exited, or is no longer covered */
};

/* Its index is the thread's in the profile. */
struct books_account {
    uint32_t process;
    pid_t tid;
    uint32_t name;
    uint64_t kernel_ns, sampled_ns;
    uint64_t start_ns, exit_ns; /* CLOCK_MONOTONIC; 0 while unknown */
    uint64_t shared_life_ns;    /* without a tid: the lives of its threads, where they are known */
    uint64_t read_until_ns;     /* the profile's time up to which its states are known */
    enum loss wait_loss;        /* why its waits have no stacks */
};

struct books_claim {
    uint32_t account;
    enum loss loss;
    uint64_t count, time_ns;
};

/* Zeroed when empty. */
struct books {
    ARRAY(struct books_process) processes;
    ARRAY(struct books_account) accounts;
    ARRAY(struct books_claim) claims;
    struct map claim_index, thread_index;
    uint64_t sampled_ns;
    uint64_t credit_ns; /* by which earlier windows' stacks have exceeded their CPU time */
};

void books_deinit(struct books *books);
size_t books_bytes(const struct books *books);

/* Each returns an index, or PROFILE_NONE when memory is short. */
uint32_t books_add_process(struct books *books, pid_t pid, pid_t parent_pid);
uint32_t books_add_account(struct books *books, uint32_t process, pid_t tid);
uint32_t books_others(struct books *books, uint32_t process);

/* The account of a thread that was alive at `alive_ns`, or PROFILE_NONE if it has none. */
uint32_t books_find_thread(struct books *books, uint32_t process, pid_t tid, uint64_t alive_ns);
/* The same, but it gets one: with `full`, the shared one. */
uint32_t books_thread(struct books *books, uint32_t process, pid_t tid, uint64_t alive_ns,
                      bool full);
/* Notes an exit, unless another has. */
void books_end_thread(struct books *books, uint32_t account, uint64_t exit_ns);

/* Moves `*cursor` past the next process that has not ended, and returns that or PROFILE_NONE. */
uint32_t books_next_live(const struct books *books, size_t *cursor);

const char *books_loss_reason(enum loss loss);

void books_add_sample(struct books *books, uint32_t account, uint64_t time_ns);
/* Gives a reason for some of an account's time. A claim on unsampled time is an upper bound. */
void books_claim(struct books *books, uint32_t account, enum loss loss, uint64_t count,
                 uint64_t time_ns);

/* What the kernel has charged so far. */
uint64_t books_kernel_ns(const struct books *books);

/* Fills in the processes, threads, losses and remedies of a profile that has none, and gives each
 * thread's unsampled time a node of `unsampled_frame`, unless that is PROFILE_NONE. Sampled plus
 * unsampled time then equals the kernel's, unless the samples alone exceed it. 0 or -ENOMEM. */
int books_reconcile(const struct books *books, struct profile *profile, uint32_t unsampled_frame);
