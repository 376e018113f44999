/* The agent's memory. Everything in this folder runs inside the target, on the target's threads,
 * with all signals blocked: no libc, no TLS, no allocation, and no waiting for another thread. */
#pragma once

#include <linux/futex.h>
#include <time.h>

#include "common/abi/agent.h"
#include "common/unwind/trail.h"
#include "daemon/agent/syscall.h"

#pragma GCC visibility push(hidden)

/* One sampled thread. Its timer's signals carry a pointer to this. */
struct slot {
    /* Whether code is at work that may touch the shared mappings. */
    _Alignas(32) _Atomic bool in_handler;
    _Atomic uint16_t calls;
    _Atomic int32_t timer; /* its id plus 1, or 0 */
    struct ring *ring;
    uint64_t stack_low, stack_high;
    uint32_t debt;            /* work done beyond the budget, in words */
    uint32_t carried_periods; /* of ticks that were skipped to pay it off */
    uint8_t wary_samples;     /* so many more samples do not take the stack's bounds on trust */
    bool opened_mask, restores_altstack;
    int32_t tid;
    struct trail trail;        /* above the agent's alternate stack; without that it has no marks */
    void *altstack;            /* the agent's, if the thread was given one */
    stack_t replaced_altstack; /* what the thread had before */
};

struct altstack {
    void *_Atomic base;
    _Atomic int32_t tid;
};

struct agent_state {
    struct agent_reply replies[AGENT_STUB_COUNT]; /* first: the daemon reads them */
    _Atomic uint64_t session;                     /* 0 outside one */
    const struct agent_control *control;
    int (*clock_gettime)(int, struct timespec *);
    _Atomic uint32_t cached_sequence; /* of the regions that `rows` is about */
    uint32_t view_bytes;
    _Atomic uint32_t slot_count, altstack_count, altstack_cursor;
    _Atomic bool changing; /* a thread is beginning or ending a session; others give up */
    struct slot slots[AGENT_MAX_THREADS];
    struct altstack altstacks[AGENT_MAX_THREADS];
    struct row_cache rows;
};

/* What the program had for a signal before the agent's handler. */
struct displaced {
    struct kernel_sigaction action;
    bool escaped; /* the program put a handler over the agent's, and may be calling it */
};

struct agent_lasting {
    struct agent_notice notice;
    _Atomic uint64_t opened_mask; /* The mask last opened, which new threads and children inherit.
                                     SIGKILL marks it as set. */
    struct displaced displaced[2];
};

_Static_assert(sizeof(struct agent_state) <= AGENT_STATE_BYTES - AGENT_HEAP_STATE_BYTES,
               "the state has outgrown its place");
_Static_assert(sizeof(struct agent_control) <= AGENT_CONTROL_BYTES, "so has the control block");

extern const char agent_start[], agent_hot_end[]; /* the code of a usual sample */
extern struct agent_state agent_state;
extern struct agent_lasting agent_lasting;

static inline uint64_t mask_of(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

static inline bool session_is_orphan(void)
{
    return !(agent_state.control->owner & FUTEX_TID_MASK);
}

/* Through the vDSO's function. 0 without one. */
static inline uint64_t clock_read(int (*function)(int, struct timespec *), int clock)
{
    struct timespec now = {0};
    if (function)
        function(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* handler.c */
void handler_entry(int signal, siginfo_t *info, void *context);

/* sample.c */
void sample_take(struct slot *slot, uint32_t periods, const ucontext_t *context);

/* late_tick_ARCH.c: whether the tick has ended a wait with EINTR */
bool late_tick_check(struct ring *ring, int signal, uint32_t periods, ucontext_t *context);

/* frames_ARCH.c: a handler's return would take away an alternate stack that came during it */
void frames_keep_altstack(uint64_t sp, uint64_t stack_high, const stack_t *altstack);

/* signals.c: sharing a signal with the program */
int signals_install(int signal, bool may_chain);
bool signals_installed(void);
void signals_restore(void);
void signals_discard_ticks(void);
void signals_pass_on(int signal, siginfo_t *info, ucontext_t *context);
bool signals_want_altstack(void);
bool signals_would_interrupt(const struct agent_call *call);

/* The slot whose timer sent a signal, or NULL if it is not the agent's. */
static inline struct slot *slot_of(const siginfo_t *info)
{
    uintptr_t offset = (uintptr_t)info->si_value.sival_ptr - (uintptr_t)agent_state.slots;
    return info->si_code == SI_TIMER && offset < sizeof agent_state.slots ? info->si_value.sival_ptr
                                                                          : NULL;
}

/* memory.c: each mapping function returns an address or a negative errno */
long memory_map(size_t bytes, int protection, int flags, int fd, bool locked);
/* Maps a part of the memfd that `view` shows, writable. */
long memory_map_after(const void *view, size_t offset, size_t bytes);
int memory_wipe_on_fork(void);
long memory_take_altstack(int32_t tid, bool locked);
/* The program's SA_ONSTACK handlers run there too. Untouched pages cost nothing. The thread's trail
 * follows it, and starts in the page that the kernel has just written the signal's frame to. */
#define ALTSTACK_MAPPING_BYTES ((1 << 20) + (128 << 10))
#define ALTSTACK_BYTES (ALTSTACK_MAPPING_BYTES - TRAIL_BYTES)

/* memfd.c */
long memfd_map(const struct agent_call *call, struct agent_reply *reply);

/* thread.c */
int thread_arm(const struct agent_call *call);
int thread_release(const struct agent_call *call);
void thread_delete_timer(struct slot *slot);

/* session.c */
int session_setup(const struct agent_call *call, struct agent_reply *reply);
int session_retire(uint64_t session);
int session_evict(void);

void session_wind_down(struct slot *slot, ucontext_t *context);

/* heap_session.c */
int heap_call(const struct agent_call *call, struct agent_reply *reply);
/* Ends the hooks' session if its daemon is dead. */
void heap_evict(void);

/* call.c */
uint64_t agent_call(const struct agent_call *call);

#pragma GCC visibility pop
