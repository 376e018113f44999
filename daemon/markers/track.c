/* A track's thread: its beginning and end, its labels and its stalls. */
#include "daemon/markers/track.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_GAPS = 1024
};

void track_deinit(struct track *track)
{
    ARRAY_FREE(&track->nested);
    ARRAY_FREE(&track->loose);
    stalls_deinit(&track->stalls);
}

uint32_t track_account(struct track *track)
{
    const struct track_owner *owner = track->owner;
    if (!track->account_plus_1) {
        uint32_t record = journal_record(owner->journal, owner->pid, owner->command);
        track->account_plus_1 =
            journal_account(owner->journal, record, track->tid, track->alive_ns) + 1;
    }
    return track->account_plus_1 - 1;
}

void track_add_gap(struct track *track, uint64_t start_ns, uint64_t end_ns, uint32_t loop)
{
    if (track->stalls.gaps.count == MAX_GAPS)
        track_judge(track);
    ARRAY_PUSH(&track->stalls.gaps, (struct gap){start_ns, end_ns, !(loop & PROFD_ABI_TELLS_IDLE)});
    track->turn_ns = MAX(track->turn_ns, end_ns);
}

void track_judge(struct track *track)
{
    ARRAY_EACH (gap, &track->stalls.gaps) {
        struct profile_marker stall;
        if (!stalls_judge(&track->stalls, gap, &stall))
            continue;
        stall.thread = track_account(track);
        stall.name =
            string_pool_intern(&track->owner->journal->intake->store->profile.strings, "stall");
        journal_stall(track->owner->journal, stall);
    }
    track->stalls.gaps.count = 0;
    stalls_forget(&track->stalls, track->stall_free_ns);
}

void track_settle(struct track *track)
{
    if (!track->tid || !(track->name.length || track->nested.count || track->loose.count ||
                         track->loop & PROFD_ABI_BUSY))
        return;
    struct thread_facts *facts = journal_thread(track->owner->journal, track_account(track));
    if (facts)
        facts->name = journal_name(track->owner->journal, track->name.bytes, track->name.length);
}

void track_end(struct track *track)
{
    if (!track->tid)
        return;
    if (track->loop & PROFD_ABI_BUSY)
        track_add_gap(track, track->turn_ns, track->alive_ns, track->loop);
    track_judge(track);
    track_settle(track);
    track_abandon_intervals(track);
    track->stalls.sightings.count = track->name.length = 0;
    track->inner_tid = track->tid = 0;
    track->label_depth = track->label_count = track->label_set_plus_1 = 0;
    track->account_plus_1 = track->loop = 0;
    track->heard = track->labels_lost = false;
}

void track_welcome(struct track *track, pid_t inner_tid)
{
    if (track->inner_tid == inner_tid)
        return;
    track_end(track);
    track->tid = track->owner->welcome(track->owner, track, inner_tid);
    track->inner_tid = inner_tid;
}

void track_take_label(struct track *track, const struct profd_abi_event *event, const char *data)
{
    uint32_t gone = track->label_depth - event->value;
    track->label_count -= MIN(track->label_count, gone);
    track->label_depth = event->value;
    if (event->kind == PROFD_ABI_LABEL) {
        track_set_text(&track->labels[track->label_depth++ % PROFD_ABI_LABELS], data,
                       event->length);
        track->label_count += track->label_count < PROFD_ABI_LABELS;
    } else if (event->kind != PROFD_ABI_UNLABEL) {
        track->label_count = 0;
        track->labels_lost = event->kind == PROFD_ABI_LABELS_LOST;
    }
    track->label_set_plus_1 = 0;
    track->labelled_ns = event->time_ns;
}

static bool has_labels_of(const struct track *track, const struct profd_abi_thread *thread)
{
    return !track->labels_lost && track->untold == thread->untold &&
           track->label_depth == thread->label_depth && track->label_count == thread->label_count &&
           !memcmp(track->labels, thread->labels, sizeof track->labels);
}

void track_adopt(struct track *track, const struct profd_abi_thread *thread, uint64_t now_ns)
{
    track_welcome(track, thread->tid);
    track_set_text(&track->name, thread->name.bytes, thread->name.length);
    /* Otherwise they go on holding, also for the samples that are yet to be drained. */
    if (!has_labels_of(track, thread)) {
        memcpy(track->labels, thread->labels, sizeof track->labels);
        track->label_depth = thread->label_depth;
        track->label_count = MIN(thread->label_count, PROFD_ABI_LABELS);
        track->label_set_plus_1 = 0;
        track->labelled_ns = now_ns;
        track->untold = thread->untold;
    }
    track->labels_lost = thread->in_call;
    if (!track->heard && thread->loop != track->loop) {
        track->loop = thread->loop;
        track->turn_ns = now_ns;
    }
}

uint32_t track_labels(struct track *track, uint64_t time_ns)
{
    track->alive_ns = MAX(track->alive_ns, time_ns);
    if (track->labels_lost || time_ns < track->labelled_ns) {
        track->owner->journal->troubles[TROUBLE_UNLABELLED] +=
            track->labels_lost || track->label_count;
        return 0;
    }
    if (!track->label_set_plus_1)
        track->label_set_plus_1 = journal_labels(track->owner->journal, track->labels,
                                                 track->label_depth, track->label_count) +
                                  1;
    return track->label_set_plus_1 - 1;
}

static int publish_gap(const struct track *track, struct profile *copy, const struct gap *gap,
                       const char *name)
{
    struct profile_marker stall = {.thread = track->account_plus_1 - 1};
    if (!stalls_judge(&track->stalls, gap, &stall))
        return 0;
    stall.name = string_pool_intern(&copy->strings, name);
    return journal_copy_marker(track->owner->journal, copy, stall);
}

int track_publish(const struct track *track, struct profile *copy)
{
    if (!track->account_plus_1)
        return 0;
    int result = track_publish_intervals(track, copy);
    ARRAY_EACH (gap, &track->stalls.gaps)
        result |= publish_gap(track, copy, gap, "stall");
    struct gap present = {track->turn_ns, track->alive_ns, !(track->loop & PROFD_ABI_TELLS_IDLE)};
    if (track->loop & PROFD_ABI_BUSY)
        result |=
            publish_gap(track, copy, &present, present.may_be_idle ? "stall" : "ongoing stall");
    return result ? -ENOMEM : 0;
}

void track_cut(struct track *track, struct cut *cut)
{
    track->account_plus_1 = track->label_set_plus_1 = 0;
    ARRAY_EACH (open, &track->nested)
        open->name = cut_string(cut, open->name);
    track->loose.count = 0; /* the old window has them as instants */
    stalls_deinit(&track->stalls);
}
