/* The holder makes every ptrace call, on orders that come over a socket.
 *
 * Asking a thread to stop makes epoll_wait and its kind fail with EINTR, and cuts a transfer short,
 * and only a tracer that is still there when the thread has stopped can mend that. So the holder is
 * a process of its own, which outlives a killed daemon just long enough. Under Yama's ptrace_scope
 * 1, only the daemon itself may trace what it has started; there the holder is a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/abi/arch.h"
#include "daemon/target/seccomp.h"
#include ARCH_HEADER(daemon/target/registers)

#define HOLDER_NAME "ptrace-holder"
#define HOLDER_POKE_BYTES 1024
/* Each has one message under way. So few cannot fill the socket both ways, and block both ends. */
#define HOLDER_MAX_THREADS 256

/* A stopped thread. A system call that the stop has interrupted is marked to be restarted. */
struct thread_stop {
    stopped_registers registers;
    uint64_t mask; /* in ppoll, sigsuspend and their kind, the one that the call will put back */
    uint64_t rseq_area;
    bool dispatches; /* the kernel turns its system calls into SIGSYS */
    struct seccomp_verdict filters, hook_filters, marker_filters;
};

enum holder_verb {
    HOLDER_STOP,     /* answered by one report; a thread that has stopped is then held */
    HOLDER_POKE,     /* writes to its memory; if that fails, it is not redirected */
    HOLDER_REDIRECT, /* lets it go with other registers, and every signal blocked */
    HOLDER_RELEASE,
};

struct holder_order {
    enum holder_verb verb;
    pid_t pid, tid;
    uint32_t bytes; /* of what follows `address`; the message ends there */
    uint64_t address;
    union {
        stopped_registers registers;
        long words[HOLDER_POKE_BYTES / sizeof(long)];
    };
};

struct holder_report {
    pid_t tid;
    int result; /* -EAGAIN if it exited, or was busy with a signal */
    struct thread_stop stop;
};

/* Whether a TracerPid is, or may have been, that of some profd's holder, which lets go at once. */
bool holder_has_id(pid_t tid);

/* Serves until the socket's other end is closed and no thread is held. Every signal must be
 * blocked, and SIGCHLD in the process's other threads too. */
void holder_run(int socket);
