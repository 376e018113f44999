/* Brief ptrace stops. A thread is seized, visited once it has stopped, and let go at once.
 *
 * Nothing here waits for a thread to stop: it may be far back in a run queue, or in an
 * uninterruptible sleep. A tracer belongs to the thread that created it, which must be the only
 * one that ever unblocks SIGCHLD. If that thread dies, the kernel lets every tracee go. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

struct tracer;

/* `registers` is NULL if the thread exited, or was busy with a signal. Otherwise a system call
 * that the stop has interrupted is already marked to be restarted. */
typedef void tracer_visit(void *context, const struct user_regs_struct *registers);

int tracer_create(struct tracer **tracer);
void tracer_destroy(struct tracer *tracer);

/* Asks a thread of process `pid` to stop. On success `visit` is called once, by a later poll. */
int tracer_request(struct tracer *tracer, pid_t pid, pid_t tid, tracer_visit *visit, void *context);
/* The thread is let go without its visit. */
void tracer_cancel(struct tracer *tracer, const void *context);

/* Visits the threads that have stopped. Call it between any two long pieces of work. */
void tracer_poll(struct tracer *tracer);
/* Sleeps until `fd` is readable, a thread has stopped, or `timeout_ns` has passed, then polls.
 * `fd` may be -1, and the timeout UINT64_MAX. Returns whether `fd` is readable. */
bool tracer_wait(struct tracer *tracer, int fd, uint64_t timeout_ns);
/* Gives the latest requests a moment to stop, so that none is kept waiting by other work. */
void tracer_linger(struct tracer *tracer);
