/* Reads one ring of profd.h's events, and keeps the state of the thread that writes it: its open
 * intervals, labels and event loop. The ring is untrusted, and may change while it is read.
 *
 * Events are read up to each sample's time before that sample is stored. So the labels on record
 * are exactly that sample's, and no history of them is needed. Collector thread only. */
#pragma once

#include <string.h>

#include "daemon/markers/journal.h"
#include "daemon/markers/stalls.h"
#include "daemon/recording/cut.h"

struct track;

/* The process that tracks belong to. */
struct track_owner {
    struct journal *journal;
    pid_t pid;
    char command[16];           /* as the kernel names it */
    struct profd_abi_text name; /* as it names itself */
    int64_t clock_offset_ns;    /* by which its time namespace is ahead of profd's */
    /* A new thread has taken a track. Returns its id in profd's PID namespace. */
    pid_t (*welcome)(struct track_owner *owner, struct track *track, pid_t inner_tid);
    /* Its mappings, for a backtrace. NULL when memory is short. */
    struct address_space *(*code)(struct track_owner *owner);
};

struct open_interval {
    uint64_t time_ns;
    uint32_t name;
    uint32_t depth; /* of a loose one: its key */
};

/* Start it zeroed, but for the first two fields. */
struct track {
    struct track_owner *owner;
    uint32_t index;
    uint64_t tail, beats, troubles[PROFD_ABI_TROUBLES]; /* of the ring, as last read */
    size_t read_bytes;                                  /* since the owner cleared it */
    uint64_t paid_ns;                                   /* markers are rationed by their times */

    /* The present thread. */
    pid_t inner_tid, tid; /* 0 if there is none */
    uint32_t account_plus_1;
    bool heard;     /* it has written to the ring */
    bool has_ended; /* for the owner */
    uint64_t alive_ns;
    struct profd_abi_text name;
    ARRAY(struct open_interval) nested, loose;
    struct profd_abi_text labels[PROFD_ABI_LABELS];
    uint32_t label_depth, label_count;
    uint32_t label_set_plus_1;
    uint64_t labelled_ns; /* since when they hold */
    bool labels_lost;
    uint32_t untold;       /* as in its record, when that was adopted */
    uint64_t confirmed_ns; /* when it was last seen to be the same */
    uint32_t loop;         /* as in the ring */
    uint64_t turn_ns, glimpsed_ns;
    uint64_t stall_free_ns; /* no gap that is yet to be read begins before this */
    struct stalls stalls;
};

void track_deinit(struct track *track);

/* Takes in the events up to that time. */
void track_read(struct track *track, struct profd_abi_ring *ring, uint64_t until_ns);
/* Takes in a thread's private record, as it is now. */
void track_adopt(struct track *track, const struct profd_abi_thread *thread, uint64_t now_ns);

/* After track_read up to that time. */
uint32_t track_labels(struct track *track, uint64_t time_ns);
/* Once no sample is waiting: turns the gaps that have ended into stalls. */
void track_judge(struct track *track);
/* The thread has ended, or will be heard no more. */
void track_end(struct track *track);

uint32_t track_account(struct track *track);
/* Before a copy is taken: enters its thread's name in the journal. */
void track_settle(struct track *track);
/* Adds to a copy what is still going on. */
int track_publish(const struct track *track, struct profile *copy);
/* With the new window's journal. */
void track_cut(struct track *track, struct cut *cut);

/* Adds to the journal what a seat's or a ring's counters have grown by. */
void track_count_troubles(struct journal *journal, uint64_t *seen, const uint64_t *counters);

/* Among the track's own files. An event has been checked, and `data` is what follows it. */
static inline void track_set_text(struct profd_abi_text *text, const char *data, size_t length)
{
    text->length = length < sizeof text->bytes ? length : sizeof text->bytes;
    memcpy(text->bytes, data, text->length);
}

/* track.c */
/* Ends the present thread, unless it is that one. */
void track_welcome(struct track *track, pid_t inner_tid);
void track_take_label(struct track *track, const struct profd_abi_event *event, const char *data);
void track_add_gap(struct track *track, uint64_t start_ns, uint64_t end_ns, uint32_t loop);

/* track_markers.c */
void track_take_marker(struct track *track, const struct profd_abi_event *event, const char *data);
void track_end_nested(struct track *track, uint32_t depth, uint64_t time_ns);
void track_abandon_intervals(struct track *track);
int track_publish_intervals(const struct track *track, struct profile *copy);
