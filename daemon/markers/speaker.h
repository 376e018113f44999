/* One program that uses profd.h, from when it is found until it exits or calls exec: the offer that
 * turns its calls on, its seat, and its threads' tracks. Collector thread only. */
#pragma once

#include "daemon/markers/channel.h"
#include "daemon/markers/filters.h"
#include "daemon/markers/hall.h"
#include "daemon/markers/track.h"
#include "daemon/recording/live_stack.h"
#include "daemon/recording/roster.h"

/* What the speakers of a recording share. */
struct speaker_context {
    struct journal journal;
    struct live_walker walker;
    const struct process_context *processes;
    struct process_context viewing; /* the same, but closed: the speakers' views charge nothing */
    struct roster *roster;
    struct tracer *tracer;
    struct hall *hall; /* NULL until it is needed, or if it cannot be made */
    bool wide;         /* the recording is of a cgroup or the machine */
    bool yields;       /* to a recording that a user has made of the process */
};

struct speaker {
    struct track_owner owner;
    struct speaker_context *context;
    struct process image; /* its own view of the program, whichever engine samples it */
    uint64_t state;       /* the address of its profd_abi_process */
    pid_t inner_pid;
    struct filters filters;
    struct channel channel;
    bool from_hall; /* its seat is */
    uint64_t joined_ns, seat_troubles[PROFD_ABI_TROUBLES];
    ARRAY(struct track *) tracks; /* by ring; any may be NULL */
    struct map track_index;       /* by tid */
    bool enrolled;                /* the roster has had the chance to find it */
    bool found_late;              /* by a search, once the recording was under way */
    bool offered, wants_records, refused, has_loop;
    uint64_t looked_ns, refreshed_ns;
    uint64_t roll_call_ns; /* when to see again which of its threads are alive */
    uint64_t ended_ns;     /* when it was found to be gone, or let go of; otherwise 0 */
};

/* The address of the process's profd_abi_process; 0 if it has none. */
uint64_t speaker_detect(struct speaker_context *context, pid_t pid);

/* NULL when memory is short. The process may be gone already. */
struct speaker *speaker_create(struct speaker_context *context, pid_t pid, uint64_t state);
/* Ends its tracks. */
void speaker_destroy(struct speaker *speaker);
/* Takes the seat that its process has taken in the hall. */
void speaker_seat(struct speaker *speaker, const struct arrival *arrival);

/* Makes the offer if need be, reads what threads have set without telling, and notices ends. */
void speaker_look(struct speaker *speaker, uint64_t now_ns);
/* Takes in the events up to that time. Returns the most that one ring has held. */
size_t speaker_read(struct speaker *speaker, uint64_t until_ns);
/* Takes in the rest, and turns the program's calls off. */
void speaker_let_go(struct speaker *speaker);

static inline void speaker_end(struct speaker *speaker, uint64_t time_ns)
{
    speaker->ended_ns = speaker->ended_ns ?: time_ns;
}

/* As markers_labels and markers_present_labels. */
uint32_t speaker_labels(struct speaker *speaker, pid_t tid, uint64_t time_ns);
uint32_t speaker_present_labels(struct speaker *speaker, pid_t tid);

static inline struct track *speaker_find_track(const struct speaker *speaker, pid_t tid)
{
    uint32_t index = map_get(&speaker->track_index, tid);
    struct track *track = index == MAP_ABSENT ? NULL : speaker->tracks.items[index];
    return track && track->tid == tid ? track : NULL;
}

/* speaker_threads.c */
pid_t speaker_welcome(struct track_owner *owner, struct track *track, pid_t inner_tid);
void speaker_read_records(struct speaker *speaker, const struct profd_abi_process *state);
void speaker_notice_ends(struct speaker *speaker, uint64_t now_ns);
size_t speaker_read_tracks(struct speaker *speaker, uint64_t until_ns);

/* offer.c */
/* Opens the gate, unless that would be unsafe or another profd has. Returns whether it is ours. */
bool offer_make(struct speaker *speaker, const struct profd_abi_process *state, uint64_t now_ns);
void offer_withdraw(struct speaker *speaker);
