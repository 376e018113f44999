#include "daemon/target/stop.h"

#include <sys/ptrace.h>

/* Requests that older headers lack. */
enum {
    GET_RSEQ_CONFIGURATION = 0x420f,
    GET_DISPATCH_CONFIGURATION = 0x4211
};

bool stop_read_settings(pid_t tid, struct thread_stop *stop)
{
    uint64_t rseq[3] = {0}, dispatch[4] = {0}; /* the area and the mode come first */
    ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, tid, sizeof rseq, rseq);
    ptrace((enum __ptrace_request)GET_DISPATCH_CONFIGURATION, tid, sizeof dispatch, dispatch);
    stop->rseq_area = rseq[0];
    stop->dispatches = dispatch[0];
    return ptrace(PTRACE_GETSIGMASK, tid, sizeof stop->mask, &stop->mask) == 0;
}

bool stop_redirect(pid_t tid, const stopped_registers *registers)
{
    uint64_t all = UINT64_MAX;
    if (!stop_write(tid, registers))
        return false;
    /* Only now, when the stub is sure to undo it. It keeps a handler from running before the stub.
     */
    ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all);
    return true;
}
