/* What the holder does with a thread that it has stopped. */
#pragma once

#include "daemon/target/holder.h"

/* Also marks an interrupted system call to be restarted. False if the thread was killed. */
bool stop_read(pid_t tid, struct thread_stop *stop);

/* The code that it is sent to must restore its mask. */
bool stop_redirect(pid_t tid, const struct user_regs_struct *registers);

struct stop_mending {
    struct user_regs_struct registers; /* as they were after the call that was cut */
    bool entered;
};

/* If the stop has cut a transfer short, resumes the thread into a call for the rest. */
bool stop_begin_mending(pid_t tid, struct stop_mending *mending);
/* At each stop after that. False when it is over, and the thread has its registers back. */
bool stop_continue_mending(pid_t tid, struct stop_mending *mending, bool at_call);
