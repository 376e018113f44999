/* The signal engine in one process, from the agent's setup until its retirement or an exec. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/engine/signal/admission.h"
#include "daemon/engine/signal/choice.h"
#include "daemon/engine/signal/shared.h"

enum session_phase {
    SESSION_WAITING, /* for a thread that is worth stopping, or to try again after a failure */
    SESSION_SETTING_UP,
    SESSION_ACTIVE,
    SESSION_ENDING, /* threads are released, then the agent retires */
    SESSION_ENDED,
};

/* A thread's engine_state. */
struct arming {
    enum {
        THREAD_IDLE,
        THREAD_CALLING,
        THREAD_ARMED
    } state;
    uint32_t slot_plus_1;
    uint64_t retry_ns, reviewed_cpu_ns;
    /* Signs of life of an armed thread. */
    bool heard;
    uint64_t heard_cpu_ns;
    uint8_t seen_blocked, opened_count, refusals;
    uint8_t changes; /* ARMED_* */
    uint64_t opened_mask;
    /* Since it was armed. */
    uint64_t armed_cpu_ns, periods, late_periods;
    uint32_t missing_count;
    bool disturbed; /* ticks reach the program, so the timer goes for good */
};

struct ring_slot {
    struct thread *thread; /* NULL if it is free */
    struct ring *ring;
    struct ring_reader reader;
    uint64_t dropped_count, dropped_periods, deferred_count, late_periods, eintr_count;
    uint64_t drained_ns;
    uint64_t credited_ns; /* the time by which its samples so far could have been taken */
};

struct setup_state {
    uint64_t checked_ns;
    uint64_t found_caught; /* signals whose handler the agent found to be the program's */
    int accept_failure;
    bool postponed;    /* the program is still being loaded */
    bool out_of_reach; /* the process cannot open this one's descriptors through procfs */
};

/* The pass over the threads that follows each scan. */
struct review_state {
    size_t cursor;
    uint64_t signalfds_read_ns;
    uint32_t stacks_scan; /* the scan after which the mappings were last read, or tried to be */
    bool stacks_known;
    bool unfinished; /* it ran out of calls, at `cursor` */
};

struct watch_state {
    uint64_t looked_ns, cpu_ns;
    uint64_t silent_user_ns; /* the process's user time when a ring last showed life */
    uint32_t cursor, space_serial, false_alarms;
    bool heard;
};

struct session {
    const struct engine_context *context;
    struct process *process;
    uint64_t id;
    struct link link;
    struct shared shared;
    int64_t clock_offset_ns; /* the lead of the target's CLOCK_MONOTONIC */
    ARRAY(struct ring_slot) slots;
    struct signal_facts facts;
    struct signal_choice choice;
    struct setup_state setup;
    struct review_state review;
    struct watch_state watch;

    uint64_t retry_ns, ending_ns;
    uint32_t tries, seen_scan;
    enum session_phase phase;
    bool eager;       /* set up also if the process is idle, to find out whether that works */
    bool stopping;    /* for good, and not to change the signal */
    bool filtered;    /* a seccomp filter has appeared since the setup */
    bool backed_off;  /* a thread's stacks were too costly to take at every tick */
    bool masks_often; /* a thread blocks the signal for much of its time, in short stretches */
    bool was_reset;   /* the program has reset the handler */
    bool news;        /* one of those three, or the signal, has changed */
    /* Why it is not sampling, if that is more than waiting. */
    enum loss loss;
    int failure;
    struct error error;
};

/* session.c */
/* Checks that the process can be sampled; if not, `failure` says why, and it is tried again. */
struct session *session_create(const struct engine_context *context, struct process *process,
                               bool eager);
void session_destroy(struct session *session);
uint64_t session_attend(struct session *session, uint64_t now_ns);
void session_stop(struct session *session);
/* Ends the session, to begin another with what is now known of the program's signals. */
void session_switch(struct session *session);
bool session_may_stop(const struct session *session, const struct thread *thread,
                      struct observation *seen);
void session_fail(struct session *session, enum loss loss, int failure);

/* setup.c */
int setup_check(struct session *session);
void setup_begin(struct session *session, uint64_t now_ns);
void setup_accept(struct session *session, struct link_call *call);
void setup_over(struct session *session, const struct link_call *call);

/* arming.c */
/* Whether a thread that is not armed has run enough to be worth a stop just now. */
bool arming_is_worthwhile(const struct session *session, const struct thread *thread,
                          const struct observation *seen);
void arming_review(struct session *session, uint64_t now_ns, bool first);
int arming_release(struct session *session, struct thread *thread);
void arming_over(struct session *session, const struct link_call *call, uint64_t now_ns);

/* glance.c */
/* Whether its drain can be put off. If so, it has set the process's `undrained_ns`. */
bool glance_at_session(struct session *session, uint64_t now_ns);

/* watch.c */
bool watch_is_due(const struct session *session, uint64_t now_ns);
void watch_process(struct session *session, uint64_t now_ns);
/* Whether its ticks are reaching the program. */
bool watch_is_disturbed(struct session *session, struct thread *thread);
/* Whether an armed thread has gone silent, and should be armed again. */
bool watch_thread(struct session *session, struct thread *thread);

/* drain.c */
void drain_session(struct session *session);
/* A slot for the thread, or a negative errno. */
int drain_take_slot(struct session *session, struct thread *thread);
void drain_free_slots(struct session *session);
