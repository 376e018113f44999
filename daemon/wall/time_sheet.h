/* Shares one thread's time off the CPU out among its stacks. Logic only; times are the profile's.
 *
 * The scheduler's figures say exactly how long a thread ran and how long it waited for a CPU; the
 * rest of the time it was blocked. Looks at random moments say where. A stretch between two looks
 * in which it did not run belongs wholly to its wait. The other blocked time is pooled, and shared
 * among the looks that found it blocked, each in proportion to the time since the look before. So
 * a wait counts by its length, however brief, and the totals do not depend on when profd gets to
 * run. Time in the run queue goes to the wait that it ends, or else to the next stack seen. */
#pragma once

#include "common/profile/profile.h"

/* Over the thread's life, from its `schedstat`. */
struct sheet_reading {
    uint64_t time_ns;
    uint64_t cpu_ns, delay_ns, arrivals;
};

/* A stack with its labels. The node is PROFILE_NONE if it could not be read. */
struct sheet_place {
    uint32_t node, labels;
};

enum sighting {
    SEEN_RUNNING, /* or runnable */
    SEEN_WAKING,  /* blocked, but it ran before the look was over */
    SEEN_BLOCKED,
};

struct sheet_entry {
    uint64_t time_ns;
    uint64_t span_ns; /* before that: of a wait, its claim on the pool; else time in the queue */
    uint64_t held_ns; /* after that, for certain */
    struct sheet_place place;
    enum profile_state state;
    bool lasted; /* until another look */
};

struct time_sheet {
    uint64_t period_ns;
    struct sheet_reading last; /* time is accounted for up to here */
    uint64_t looked_ns, written_ns;
    bool asleep;       /* the last entry is a wait that goes on */
    bool woken;        /* the last entry is a wait since which it has been in the run queue */
    int64_t pool_ns;   /* a reading of a running thread is up to a tick old, so it can overdraw */
    uint64_t delay_ns; /* too little for an entry so far */
    uint32_t looks, waits; /* since the last flush */
    uint64_t longest_ns;   /* between two of those looks */
    struct sheet_place last_seen;
    ARRAY(struct sheet_entry) entries;
};

/* Gets stretches in order of time. `time_ns` is all that one stands for; its row may be shorter. */
typedef void sheet_writer(void *context, const struct profile_wait *wait, uint64_t time_ns);

void time_sheet_init(struct time_sheet *sheet, uint64_t period_ns, struct sheet_reading first);
void time_sheet_deinit(struct time_sheet *sheet);

static inline bool time_sheet_stands(const struct time_sheet *sheet,
                                     const struct sheet_reading *reading)
{
    return reading->cpu_ns == sheet->last.cpu_ns && reading->arrivals == sheet->last.arrivals;
}

/* The thread had not run by then. */
void time_sheet_hold(struct time_sheet *sheet, uint64_t time_ns);
/* Its wait is over, though it has yet to run. */
void time_sheet_wake(struct time_sheet *sheet);
/* It has run. `place` is where it is blocked, if it is. */
void time_sheet_advance(struct time_sheet *sheet, struct sheet_reading reading,
                        enum sighting sighting, struct sheet_place place);
/* The place of the wait that goes on, to be read or filled in; NULL if there is none. */
struct sheet_place *time_sheet_wait(struct time_sheet *sheet);
/* A sample of its CPU time. These come late, but in order. */
void time_sheet_sample(struct time_sheet *sheet, uint64_t time_ns, struct sheet_place place);

/* The thread is known not to have blocked, so the pool is time that a hypervisor took. */
void time_sheet_never_blocked(struct time_sheet *sheet);

/* Whether it has enough looks to share the pool out fairly. */
bool time_sheet_is_full(const struct time_sheet *sheet);
/* Writes what it has, and goes on afresh. Time without a stack is not written. */
void time_sheet_flush(struct time_sheet *sheet, sheet_writer *write, void *context);
/* Drops what it has, and counts time from 0. `place` is that of the wait that goes on, if any. */
void time_sheet_restart(struct time_sheet *sheet, struct sheet_place place);
/* Writes what it has, as if the thread stayed as it is until `end_ns`, and keeps it. */
void time_sheet_preview(const struct time_sheet *sheet, uint64_t end_ns, sheet_writer *write,
                        void *context);
