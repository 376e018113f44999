/* Calls into a process's agent. A call stops one thread, sends it through a stub, and is then
 * watched through the agent's memory until it has returned. Nothing here waits. */
#pragma once

#include "daemon/engine/signal/placement.h"
#include "daemon/target/tracer.h"

/* On an overloaded machine a thread may take seconds to reach its stop, so many are asked at once.
 */
#define LINK_MAX_CALLS (AGENT_STUB_COUNT - 16)

struct link_request {
    pid_t tid;
    struct agent_call call;
    int signal;
    bool insist; /* also on a thread that has every signal blocked, as around clone and exit */
    uint64_t opened_mask; /* a release blocks `signal` again if the thread still has this mask */
    bool has_opened_mask;
    bool knows_stack; /* the mappings were read after the thread was born */
};

struct link_call {
    struct link *link;
    enum {
        CALL_STOPPING,
        CALL_RUNNING,
        CALL_OVER
    } state;
    struct link_request request;
    bool maps;     /* it makes the agent's mapping, in place of the setup that was asked for */
    bool declined; /* a release runs in place of the arming that was asked for */
    uint64_t since_ns, overdue_ns;
    uint64_t mask, thread_pointer; /* the thread's, at the stop */
    struct agent_reply reply;
    /* In CALL_OVER. -EAGAIN: this was a bad moment. -EDEADLK: the thread blocks the signal.
     * -EKEYREJECTED: it has a seccomp filter that is not known to be safe. */
    int result;
};

struct link {
    struct process *process;
    struct tracer *tracer;
    struct placement placement;
    enum seccomp_calls needs;       /* what a filter must allow */
    uint32_t safe_filters;          /* a thread may have this many seccomp filters */
    struct seccomp_verdict filters; /* the latest that is known */
    bool is_go;                     /* its handlers all have stacks of their own */
    ARRAY(struct link_call *) calls;
};

/* Calls that have begun run to their end by themselves. */
void link_deinit(struct link *link);

/* Whether another link has calls under way in the process. */
static inline bool link_must_wait(const struct link *link)
{
    return link->process->caller && link->process->caller != link;
}

/* For a setup: never 0, and not that of an earlier session. */
uint64_t link_new_session_id(void);

/* -EAGAIN if another link has calls under way, or if there are too many calls under way. */
int link_request(struct link *link, const struct link_request *request);
/* Reads the replies. Returns how soon that is worth doing again. */
uint64_t link_poll(struct link *link, uint64_t now_ns);
/* Whether a setup has shown its memfd, and waits for link_answer. */
static inline bool link_awaits_answer(const struct link_call *call)
{
    return call->state == CALL_RUNNING && call->reply.state == REPLY_HAS_MEMFD &&
           !call->reply.verdict;
}
/* Tells it to go on, or to give up. */
void link_answer(struct link_call *call, bool accepted);
/* Removes a call in CALL_OVER, and puts the last one in its place. */
struct link_call link_take(struct link *link, size_t index);

bool link_filters_are_safe(const struct link *link, const struct procfs_status *thread);
