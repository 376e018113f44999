/* A track's instants, backtraces and intervals. */
#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/markers/track.h"

/* A thread may make 200,000 markers a second, or a second's worth at once. */
#define MARKER_COST_NS 5000
#define STACK_COST_NS (10 * MARKER_COST_NS)
#define RATION_NS NS_PER_S

static struct profile_marker marker_of(const struct track *track, struct open_interval open,
                                       enum profile_marker_kind kind, uint64_t end_ns)
{
    return (struct profile_marker){
        open.time_ns,
        kind == MARKER_INSTANT || end_ns < open.time_ns ? 0 : end_ns - open.time_ns,
        track->account_plus_1 - 1,
        open.name,
        PROFILE_NONE,
        kind};
}

static void mark(struct track *track, struct open_interval open, enum profile_marker_kind kind,
                 uint64_t end_ns)
{
    if (track_account(track) != PROFILE_NONE)
        journal_mark(track->owner->journal, marker_of(track, open, kind, end_ns));
}

void track_abandon_intervals(struct track *track)
{
    ARRAY_EACH (open, &track->nested)
        mark(track, *open, MARKER_UNFINISHED, track->alive_ns);
    ARRAY_EACH (open, &track->loose)
        mark(track, *open, MARKER_INSTANT, 0);
    track->nested.count = track->loose.count = 0;
}

static bool pay(struct track *track, uint64_t time_ns, uint64_t cost_ns)
{
    track->paid_ns = MAX(track->paid_ns, time_ns);
    if (track->paid_ns > time_ns + RATION_NS) {
        track->owner->journal->troubles[TROUBLE_FLOOD]++;
        return false;
    }
    track->paid_ns += cost_ns;
    return true;
}

static void deliver_stack(struct intake *intake, const struct stack_request *request, uint32_t node,
                          enum loss cut)
{
    (void)cut;
    struct profile_marker marker = request->marker;
    marker.node = node;
    store_keep(intake->store, TIMED_MARKER, &marker);
}

static void take_stack(struct track *track, const struct profd_abi_event *event,
                       struct open_interval open, const char *data)
{
    struct profd_abi_frame frame;
    memcpy(&frame, data + PROFD_ABI_PADDED(event->length), sizeof frame);
    struct address_space *space = track->owner->code(track->owner);
    if (!space || track_account(track) == PROFILE_NONE)
        return;
    struct stack_request request = {deliver_stack,
                                    .marker = marker_of(track, open, MARKER_INSTANT, 0)};
    journal_place(track->owner->journal, &request.marker);
    struct raw_sample sample = {
        .time_ns = open.time_ns,
        .stack = data + PROFD_ABI_PADDED(event->length) + sizeof frame,
        .copy = {.address = frame.sp,
                 .bytes = MIN(event->value, UINT64_MAX - frame.sp),
                 .interrupted = true,
                 .capped = frame.capped != 0},
        .request = &request,
    };
    sample.copy.registers.value[REGISTER_PC] = frame.pc;
    sample.copy.registers.value[REGISTER_SP] = frame.sp;
    sample.copy.registers.value[REGISTER_FP] = frame.fp;
    intake_add_in(track->owner->journal->intake, space, request.marker.thread, NULL, &sample);
}

/* Ends the intervals from `depth` inwards. Only damage leaves more than one. */
void track_end_nested(struct track *track, uint32_t depth, uint64_t time_ns)
{
    while (track->nested.count && track->nested.items[track->nested.count - 1].depth >= depth) {
        struct open_interval open = track->nested.items[--track->nested.count];
        mark(track, open, open.depth == depth ? MARKER_INTERVAL : MARKER_UNFINISHED, time_ns);
    }
}

static void remove_open(struct open_interval *items, size_t *count, size_t index)
{
    memmove(items + index, items + index + 1, (--*count - index) * sizeof *items);
}

static void begin_nested(struct track *track, struct open_interval open)
{
    /* The thread remembers no more than these, and tells of no other's end. */
    while (track->nested.count && (track->nested.count == PROFD_ABI_DEPTH ||
                                   open.depth - track->nested.items[0].depth >= PROFD_ABI_DEPTH)) {
        mark(track, track->nested.items[0], MARKER_UNFINISHED, open.time_ns);
        remove_open(track->nested.items, &track->nested.count, 0);
        track->owner->journal->troubles[TROUBLE_DEEP_INTERVAL]++;
    }
    ARRAY_PUSH(&track->nested, open);
}

/* One with that key which is still open has ended, or was an instant if it is opened again. */
static void take_loose(struct track *track, struct open_interval event, bool opens)
{
    size_t i = 0;
    while (i < track->loose.count && track->loose.items[i].depth != event.depth)
        i++;
    if (opens && i == PROFD_ABI_DEPTH)
        i = 0;
    if (i < track->loose.count) {
        mark(track, track->loose.items[i], opens ? MARKER_INSTANT : MARKER_INTERVAL, event.time_ns);
        remove_open(track->loose.items, &track->loose.count, i);
    }
    if (opens)
        ARRAY_PUSH(&track->loose, event);
}

void track_take_marker(struct track *track, const struct profd_abi_event *event, const char *data)
{
    uint64_t cost_ns =
        event->kind == PROFD_ABI_STACK ? STACK_COST_NS + event->value : MARKER_COST_NS;
    if (!(event->kind == PROFD_ABI_CLOSE && track->loose.count) &&
        !pay(track, event->time_ns, cost_ns))
        return;
    struct open_interval open = {
        event->time_ns, journal_name(track->owner->journal, data, event->length), event->value};
    if (event->kind == PROFD_ABI_MARK)
        mark(track, open, MARKER_INSTANT, 0);
    else if (event->kind == PROFD_ABI_STACK)
        take_stack(track, event, open, data);
    else if (event->kind == PROFD_ABI_BEGIN)
        begin_nested(track, open);
    else
        take_loose(track, open, event->kind == PROFD_ABI_OPEN);
}

int track_publish_intervals(const struct track *track, struct profile *copy)
{
    const struct journal *journal = track->owner->journal;
    int result = 0;
    ARRAY_EACH (open, &track->nested)
        result |= journal_copy_marker(journal, copy,
                                      marker_of(track, *open, MARKER_UNFINISHED, track->alive_ns));
    ARRAY_EACH (open, &track->loose)
        result |= journal_copy_marker(journal, copy, marker_of(track, *open, MARKER_INSTANT, 0));
    return result;
}
