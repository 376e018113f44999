/* What the holder does with a thread that it has seized. Most is in stop_ARCH.c. */
#pragma once

#include "daemon/target/holder.h"

/* Just before the thread is asked to stop. */
void stop_prepare(pid_t tid, struct stop_history *history);

/* At a stop that is `at_call`, or for a `signal`, or neither. Also marks an interrupted system call
 * to be restarted. False if the thread was killed, or has been sent on to another stop. */
bool stop_read(pid_t tid, struct stop_history *history, bool at_call, long signal,
               struct thread_stop *stop);
/* The part of that which is not in registers. */
bool stop_read_settings(pid_t tid, struct thread_stop *stop);

/* The code that it is sent to must restore its mask. */
bool stop_redirect(pid_t tid, const stopped_registers *registers);
/* The part of that which sets the registers. */
bool stop_write(pid_t tid, const stopped_registers *registers);

/* Just before a thread that was not redirected is let go. */
void stop_release(pid_t tid, const struct stop_history *history);

struct stop_mending {
    stopped_registers registers; /* as they were after the call that was cut */
    bool entered;
};

/* If the stop has cut a transfer short, resumes the thread into a call for the rest. */
bool stop_begin_mending(pid_t tid, struct stop_history *history, struct stop_mending *mending);
/* At each stop after that. False when it is over, and the thread has its registers back. */
bool stop_continue_mending(pid_t tid, struct stop_mending *mending, bool at_call);
