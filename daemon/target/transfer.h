/* System calls, by what a ptrace stop does to them. */
#pragma once

#include "daemon/target/procfs.h"

/* From the worst moment to stop a thread to the best. */
enum stop_effect {
    STOP_CUTS_TRANSFER,    /* it would return early, with part of its work done */
    STOP_RESTARTS_TIMEOUT, /* it is begun again, with its whole timeout */
    STOP_RUNNING, /* the thread is not blocked, but may be entering any call, or inside one */
    STOP_RESUMES, /* it goes on exactly */
};

enum stop_effect transfer_stop_effect(const struct procfs_syscall *call);

/* A running thread may be in the middle of a transfer all the same. Given a call's number and
 * first four arguments, and how much it has moved, this returns whether it would have gone on
 * without the stop, and then changes `call` into one that moves the rest. That may need
 * `room_bytes` at `scratch`, which the target will see at `scratch_address`. `memory` is the
 * thread's file of that name. */
bool transfer_rest(int dir, int memory, uint64_t call[5], uint64_t moved, void *scratch,
                   uint64_t scratch_address, size_t room_bytes);
