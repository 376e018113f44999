/* Sends a stopped thread through a stub (stub_ARCH.S), which then resumes it where it was. */
#pragma once

#include "common/abi/agent.h"
#include "daemon/recording/process.h"
#include "daemon/target/tracer.h"

struct stopped_thread {
    struct process *process;
    struct tracer *tracer;
    pid_t tid;
    const struct thread_stop *stop;
    bool has_handlers; /* that may interrupt it anywhere, so its stack has room to spare */
};

struct errand {
    uint64_t stub, stub_bytes; /* where the stub may be written */
    uint64_t function;         /* the agent's entry; 0 to make the agent's mapping */
    uint64_t address;          /* the top of the call's stack, or where that mapping goes */
    uint64_t busy_flag;        /* a byte that the stub clears as it leaves, or 0 */
    uint64_t new_mask;         /* the thread's, if the call succeeds */
    struct agent_call call;    /* what it says of the thread is filled in here */
};

/* The room that a stub needs at least. */
size_t hijack_stub_bytes(void);
/* Whether so many bytes hold a stub, and if so which thread it was written for, and when. */
bool hijack_is_stub(const char *bytes, pid_t *tid, uint64_t *written_ns);

/* -EAGAIN at a bad moment; -ENOTRECOVERABLE if a shadow stack would refuse the way back;
 * -ENOEXEC if the thread is in 32-bit code or a 32-bit system call;
 * -EPROTONOSUPPORT if it has the kernel turn system calls into SIGSYS, as Wine does. */
int hijack_inspect(const struct stopped_thread *thread);
uint64_t hijack_pc(const struct stopped_thread *thread);
/* The kernel aborts a restartable sequence only if it finds the thread's pc inside it. */
uint64_t hijack_resume_pc(const struct stopped_thread *thread);
uint64_t hijack_sp(const struct stopped_thread *thread);
uint64_t hijack_thread_pointer(const struct stopped_thread *thread);

/* Writes to memory that may be read-only. */
int hijack_write(const struct stopped_thread *thread, uint64_t address, const void *bytes,
                 size_t count);

/* On success the errand is run as soon as the thread is let go. */
int hijack_send(const struct stopped_thread *thread, const struct errand *errand);
