/* One program that uses profd.h, from when it is found until it exits or calls exec: the offer that
 * turns its calls on, its seat, and its threads' tracks. Collector thread only. */
#pragma once

#include "daemon/markers/channel.h"
#include "daemon/markers/filters.h"
#include "daemon/markers/hall.h"
#include "daemon/markers/track.h"
#include "daemon/wall/live_stack.h"

/* What the sources of a recording share. */
struct source_context {
    struct journal journal;
    struct live_walker walker;
    const struct process_context *processes;
    struct process_context viewing; /* the same, but closed: the sources' views charge nothing */
    struct tracer *tracer;
    struct hall *hall; /* NULL until it is needed, or if it cannot be made */
    bool wide;         /* the recording is of a cgroup or the machine */
};

struct source {
    struct track_owner owner;
    struct source_context *context;
    struct process image; /* its own view of the program, whichever engine samples it */
    uint64_t state;       /* the address of its profd_abi_process */
    pid_t inner_pid;
    struct filters filters;
    struct channel channel;
    uint32_t seat_plus_1; /* in the hall */
    uint64_t joined_ns, seat_troubles[PROFD_ABI_TROUBLES];
    ARRAY(struct track *) tracks; /* by ring; any may be NULL */
    struct map track_index;       /* by tid */
    bool offered, wants_records, refused, has_loop;
    uint64_t looked_ns, refreshed_ns;
    uint64_t ended_ns; /* when it was found to be gone, or let go of; otherwise 0 */
};

/* The address of the process's profd_abi_process; 0 if it has none. */
uint64_t source_detect(struct source_context *context, pid_t pid);

/* NULL when memory is short. The process may be gone already. */
struct source *source_create(struct source_context *context, pid_t pid, uint64_t state);
/* Ends its tracks. */
void source_destroy(struct source *source);
/* Takes the seat that its process has taken in the hall. */
void source_seat(struct source *source, const struct arrival *arrival);

/* Makes the offer if need be, reads what threads have set without telling, and notices ends. */
void source_look(struct source *source, uint64_t now_ns);
/* Takes in the events up to that time. Returns the most that one ring has held. */
size_t source_read(struct source *source, uint64_t until_ns);
/* Takes in the rest, and turns the program's calls off. */
void source_let_go(struct source *source, uint64_t time_ns);

/* As markers_labels and markers_present_labels. */
uint32_t source_labels(struct source *source, pid_t tid, uint64_t time_ns);
uint32_t source_present_labels(struct source *source, pid_t tid);

static inline struct track *source_find_track(const struct source *source, pid_t tid)
{
    uint32_t index = map_get(&source->track_index, tid);
    struct track *track = index == MAP_ABSENT ? NULL : source->tracks.items[index];
    return track && track->tid == tid ? track : NULL;
}

/* offer.c */
/* Opens the gate, unless that would be unsafe or another profd has. Returns whether it is ours. */
bool offer_make(struct source *source, const struct profd_abi_process *state, uint64_t now_ns);
void offer_withdraw(struct source *source);
