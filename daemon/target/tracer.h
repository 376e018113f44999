/* Brief ptrace stops. A thread is seized, visited once it has stopped, and let go at once.
 *
 * Nothing here waits for a thread to stop: it may be far back in a run queue, or in an
 * uninterruptible sleep. The ptrace calls themselves are the holder's. A tracer serves one thread,
 * which has every signal blocked. */
#pragma once

#include "daemon/target/holder.h"

struct tracer;

/* `stop` is NULL if the thread was not stopped, and then `failure` says why. */
typedef void tracer_visit(void *context, const struct thread_stop *stop, int failure);

int tracer_create(struct tracer **tracer);
void tracer_destroy(struct tracer *tracer);

/* Asks a thread of process `pid` to stop. On success `visit` is called once, by a later poll. */
int tracer_request(struct tracer *tracer, pid_t pid, pid_t tid, tracer_visit *visit, void *context);
/* The thread is let go without its visit. */
void tracer_cancel(struct tracer *tracer, const void *context);
/* Whether a thread of that process is yet to stop, or to be let go. That outlasts a visit, and a
 * cancellation. A thread that was redirected does not count: the code that it runs can tell. */
bool tracer_holds(struct tracer *tracer, pid_t pid);

/* During a visit. Writes whole words, also to read-only memory, and only while the thread is held.
 */
void tracer_poke(struct tracer *tracer, pid_t tid, uint64_t address, const void *bytes,
                 size_t count);
/* During a visit. Lets the thread go to code that restores its registers and its mask. */
void tracer_redirect(struct tracer *tracer, pid_t tid, const stopped_registers *registers);

/* Visits the threads that have stopped. Call it between any two long pieces of work. */
void tracer_poll(struct tracer *tracer);
/* Sleeps until `fd` is readable, a thread has stopped, or `timeout_ns` has passed, then polls.
 * `fd` may be -1, and the timeout UINT64_MAX. Returns whether `fd` is readable. */
bool tracer_wait(struct tracer *tracer, int fd, uint64_t timeout_ns);
/* Gives the latest requests a moment to stop, so that none is kept waiting by other work. */
void tracer_linger(struct tracer *tracer);
