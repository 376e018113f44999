/* What the daemon and its agent in a target know of each other.
 *
 * The agent has a private mapping (agent_layout.h), which stays for the life of the process,
 * because pointers to its handler and its alternate stacks escape. A session adds a memfd:
 *
 *   agent_control | unwind tables        read-only in the target
 *   a ring for each slot                 each mapped when a thread first takes the slot
 *
 * The daemon acts in the target through calls, which a thread makes from a stub. */
#pragma once

#include "common/abi/agent_layout.h"
#include "common/abi/ring.h"
#include "common/abi/rows.h"

#define AGENT_MAX_THREADS 4096
#define AGENT_MAX_REGIONS 2000
#define AGENT_CONTROL_BYTES (64 << 10)
#define AGENT_MEMFD_NAME "profd"

/* The start of the code. This much is the same in every build, so that one can replace another. */
struct agent_header {
    uint64_t magic;
    uint64_t build;        /* a hash of the code */
    uint32_t evict_offset; /* of int(void): ends a session whose daemon is dead, or -EBUSY */
    uint32_t call_offset;  /* of uint64_t(const struct agent_call *) */
};

struct agent_control {
    _Atomic uint32_t owner;      /* a robust futex: it has a thread id while the daemon lives */
    _Atomic uint8_t paused;      /* take no samples */
    _Atomic uint8_t exact_times; /* see RECORD_EXACT_TIME */

    _Atomic uint32_t sequence; /* odd while the regions are being written */
    _Atomic uint32_t region_count;
    struct walk_region regions[AGENT_MAX_REGIONS];
};

enum agent_operation {
    AGENT_SETUP,      /* begin a session: share the memfd, install the handler */
    AGENT_ARM,        /* give this thread an alternate stack, a ring and a timer */
    AGENT_RELEASE,    /* take this thread's timer, and undo changes to its mask and its stack */
    AGENT_RETIRE,     /* end the session */
    AGENT_HEAP_SETUP, /* share the memfd of the heap hooks; its arguments are those of a setup */
    AGENT_HEAP_PATCH, /* apply the list in there; the first such call begins their session */
    AGENT_HEAP_RETIRE,
};

/* Which signal handlers would have cut short the system call that the thread was in. */
enum agent_interruption {
    INTERRUPT_NEVER,
    INTERRUPT_ALWAYS,
    INTERRUPT_UNLESS_SA_RESTART
};

struct agent_call {
    uint8_t operation, interruption;
    uint8_t stub;       /* which reply is this call's */
    bool locked_memory; /* new mappings might be locked, and count against a small limit */
    uint32_t slot;
    uint64_t session;
    uint64_t mask, sp; /* the thread's own */
    union {
        struct {
            int32_t signal;
            bool may_chain; /* to a handler that the program has for it */
            /* The daemon's memfd. Without one, the agent makes its own and shows it. */
            char path[32];
            uint64_t inode;
            uint32_t view_bytes;    /* control and tables */
            uint64_t clock_gettime; /* the vDSO's, or 0 */
            uint64_t evict;         /* that of another build's agent, or 0 */
        } setup;
        struct {
            uint64_t period_ns, first_ns;
            uint64_t stack_low, stack_high; /* certain to stay mapped; may be empty */
            uint32_t min_altstack_bytes;
            bool open_mask;
        } arm;
    };
};

enum agent_reply_state {
    REPLY_FREE,
    REPLY_LAUNCHED,
    REPLY_HAS_MEMFD,
    REPLY_RETURNED
};

enum agent_verdict {
    VERDICT_NONE,
    VERDICT_ACCEPTED,
    VERDICT_REFUSED
};

struct agent_reply {
    _Atomic uint8_t state;
    uint8_t in_stub;         /* set by the daemon, cleared by the stub as it leaves */
    _Atomic uint8_t verdict; /* the daemon's, on the memfd that it was shown */
    int32_t result;          /* a negative errno, the memfd, or bits of ARMED_* */
    uint64_t address;        /* setup: of the agent_control */
    uint64_t launched_ns;
};

enum {
    ARMED_OPENED_MASK = 1,
    ARMED_REPLACED_ALTSTACK = 2
};

/* The start of the lasting state. */
struct agent_notice {
    uint8_t mapped;               /* set by the stub that made the mapping */
    _Atomic uint8_t signal;       /* the one whose handler is the agent's, or 0 */
    _Atomic uint8_t signal_taken; /* the program turned out to wait for that signal itself */
    _Atomic uint8_t chained_to; /* the program has put a handler over the agent's, and calls that */
    _Atomic uint8_t no_syscalls; /* set by the daemon: a new seccomp filter might kill on any */
};
