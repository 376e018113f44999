#include "daemon/markers/track.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "daemon/target/shared_counter.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define PADDED(bytes) (((size_t)(bytes) + 7) & ~(size_t)7)

/* A thread may make 200,000 markers a second, or a second's worth at once. */
#define MARKER_COST_NS 5000
#define STACK_COST_NS (10 * MARKER_COST_NS)
#define RATION_NS NS_PER_S
#define FUTURE_NS NS_PER_S    /* an event that is further ahead is damage */
#define MAX_STEP (1ULL << 40) /* and so is a counter that grows by more */
enum {
    MAX_GAPS = 1024
};

void track_deinit(struct track *track)
{
    ARRAY_FREE(&track->nested);
    ARRAY_FREE(&track->loose);
    stalls_deinit(&track->stalls);
}

static struct journal *journal_of(const struct track *track)
{
    return track->owner->journal;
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
        journal_mark(journal_of(track), marker_of(track, open, kind, end_ns));
}

static void abandon_intervals(struct track *track)
{
    ARRAY_EACH (open, &track->nested)
        mark(track, *open, MARKER_UNFINISHED, track->alive_ns);
    ARRAY_EACH (open, &track->loose)
        mark(track, *open, MARKER_INSTANT, 0);
    track->nested.count = track->loose.count = 0;
}

static void add_gap(struct track *track, uint64_t start_ns, uint64_t end_ns, uint32_t loop)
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
            string_pool_intern(&journal_of(track)->intake->store->profile.strings, "stall");
        journal_stall(journal_of(track), stall);
    }
    track->stalls.gaps.count = 0;
    stalls_forget(&track->stalls, track->stall_free_ns);
}

void track_settle(struct track *track)
{
    if (!track->tid || !(track->name.length || track->nested.count || track->loose.count ||
                         track->loop & PROFD_ABI_BUSY))
        return;
    struct thread_facts *facts = journal_thread(journal_of(track), track_account(track));
    if (facts)
        facts->name = journal_name(journal_of(track), track->name.bytes, track->name.length);
}

void track_end(struct track *track)
{
    if (!track->tid)
        return;
    if (track->loop & PROFD_ABI_BUSY)
        add_gap(track, track->turn_ns, track->alive_ns, track->loop);
    track_judge(track);
    track_settle(track);
    abandon_intervals(track);
    track->stalls.sightings.count = track->name.length = 0;
    track->inner_tid = track->tid = 0;
    track->label_depth = track->label_count = track->label_set_plus_1 = 0;
    track->account_plus_1 = track->loop = 0;
    track->heard = track->labels_lost = false;
}

static void welcome(struct track *track, pid_t inner_tid)
{
    if (track->inner_tid == inner_tid)
        return;
    track_end(track);
    track->tid = track->owner->welcome(track->owner, track, inner_tid);
    track->inner_tid = inner_tid;
}

static void count_beats(struct track *track, uint64_t beats)
{
    uint64_t step = shared_counter_step(&track->beats, beats, MAX_STEP);
    struct thread_facts *facts =
        track->heard && step ? journal_thread(journal_of(track), track_account(track)) : NULL;
    if (facts)
        facts->heartbeat_count += step;
}

static bool pay(struct track *track, uint64_t time_ns, uint64_t cost_ns)
{
    track->paid_ns = MAX(track->paid_ns, time_ns);
    if (track->paid_ns > time_ns + RATION_NS) {
        journal_of(track)->troubles[TROUBLE_FLOOD]++;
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
    memcpy(&frame, data + PADDED(event->length), sizeof frame);
    struct address_space *space = track->owner->code(track->owner);
    if (!space || track_account(track) == PROFILE_NONE)
        return;
    struct stack_request request = {deliver_stack,
                                    .marker = marker_of(track, open, MARKER_INSTANT, 0)};
    journal_place(journal_of(track), &request.marker);
    struct raw_sample sample = {
        .time_ns = open.time_ns,
        .stack = data + PADDED(event->length) + sizeof frame,
        .copy = {.address = frame.sp,
                 .bytes = MIN(event->value, UINT64_MAX - frame.sp),
                 .interrupted = true,
                 .capped = frame.capped != 0},
        .request = &request,
    };
    sample.copy.registers.value[REGISTER_PC] = frame.pc;
    sample.copy.registers.value[REGISTER_SP] = frame.sp;
    sample.copy.registers.value[REGISTER_FP] = frame.fp;
    intake_add_in(journal_of(track)->intake, space, request.marker.thread, NULL, &sample);
}

/* Ends the intervals from `depth` inwards. Only damage leaves more than one. */
static void end_nested(struct track *track, uint32_t depth, uint64_t time_ns)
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
        journal_of(track)->troubles[TROUBLE_DEEP_INTERVAL]++;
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

static void take_marker(struct track *track, const struct profd_abi_event *event, const char *data)
{
    uint64_t cost_ns =
        event->kind == PROFD_ABI_STACK ? STACK_COST_NS + event->value : MARKER_COST_NS;
    if (!(event->kind == PROFD_ABI_CLOSE && track->loose.count) &&
        !pay(track, event->time_ns, cost_ns))
        return;
    struct open_interval open = {
        event->time_ns, journal_name(journal_of(track), data, event->length), event->value};
    if (event->kind == PROFD_ABI_MARK)
        mark(track, open, MARKER_INSTANT, 0);
    else if (event->kind == PROFD_ABI_STACK)
        take_stack(track, event, open, data);
    else if (event->kind == PROFD_ABI_BEGIN)
        begin_nested(track, open);
    else
        take_loose(track, open, event->kind == PROFD_ABI_OPEN);
}

static void set_text(struct profd_abi_text *text, const char *data, size_t length)
{
    memcpy(text->bytes, data, length);
    text->length = length;
}

static void take_label(struct track *track, const struct profd_abi_event *event, const char *data)
{
    uint32_t gone = track->label_depth - event->value;
    track->label_count -= MIN(track->label_count, gone);
    track->label_depth = event->value;
    if (event->kind == PROFD_ABI_LABEL) {
        set_text(&track->labels[track->label_depth++ % PROFD_ABI_LABELS], data, event->length);
        track->label_count += track->label_count < PROFD_ABI_LABELS;
    } else if (event->kind != PROFD_ABI_UNLABEL) {
        track->label_count = 0;
        track->labels_lost = event->kind == PROFD_ABI_LABELS_LOST;
    }
    track->label_set_plus_1 = 0;
    track->labelled_ns = event->time_ns;
}

/* Returns whether it makes sense. */
static bool take(struct track *track, const struct profd_abi_event *event, const char *data)
{
    uint64_t word = 0;
    if (event->kind == PROFD_ABI_THREAD || event->kind == PROFD_ABI_STALL) {
        if (event->length != sizeof word)
            return false;
        memcpy(&word, data, sizeof word);
    }
    if (event->kind == PROFD_ABI_THREAD) {
        if ((pid_t)event->value <= 0)
            return false;
        count_beats(track, word);
        abandon_intervals(track);
        welcome(track, (pid_t)event->value);
        track->heard = true;
    }
    if (!track->tid)
        return false;
    track->alive_ns = MAX(track->alive_ns, event->time_ns);
    switch (event->kind) {
    case PROFD_ABI_THREAD:
        return true;
    case PROFD_ABI_THREAD_NAME:
        set_text(&track->name, data, event->length);
        return true;
    case PROFD_ABI_PROCESS_NAME:
        set_text(&track->owner->name, data, event->length);
        return true;
    case PROFD_ABI_MARK:
    case PROFD_ABI_STACK:
    case PROFD_ABI_BEGIN:
    case PROFD_ABI_OPEN:
    case PROFD_ABI_CLOSE:
        take_marker(track, event, data);
        return true;
    case PROFD_ABI_END:
        end_nested(track, event->value, event->time_ns);
        return true;
    case PROFD_ABI_LABEL:
    case PROFD_ABI_UNLABEL:
    case PROFD_ABI_LABELS_LOST:
    case PROFD_ABI_LABELS_ANEW:
        take_label(track, event, data);
        return true;
    case PROFD_ABI_STALL:
        add_gap(track, MIN(word - track->owner->clock_offset_ns, event->time_ns), event->time_ns,
                event->value);
        return true;
    default:
        return false;
    }
}

void track_count_troubles(struct journal *journal, uint64_t *seen, const uint64_t *counters)
{
    for (size_t i = 0; i < PROFD_ABI_TROUBLES; i++)
        journal->troubles[i] += shared_counter_step(&seen[i], LOAD(counters[i]), MAX_STEP);
}

struct loop_reading {
    uint64_t beats, loop, turn_ns, tid;
};

/* Before the events, so that they include every stall up to this turn. */
static struct loop_reading read_loop(const struct profd_abi_ring *ring)
{
    struct loop_reading reading;
    reading.beats = LOAD(ring->beats);
    reading.loop = LOAD(ring->loop);
    reading.turn_ns = LOAD(ring->turn_ns);
    reading.tid = LOAD(ring->tid);
    return reading;
}

static void take_loop(struct track *track, const struct loop_reading *reading, uint64_t read_ns)
{
    if (!track->heard || reading->tid != (uint64_t)track->inner_tid)
        return;
    count_beats(track, reading->beats);
    track->loop = (uint32_t)reading->loop;
    track->turn_ns = MAX(track->turn_ns, reading->turn_ns - track->owner->clock_offset_ns);
    if (track->turn_ns <= read_ns)
        track->stall_free_ns = track->turn_ns;
}

bool track_read(struct track *track, struct profd_abi_ring *ring, uint64_t until_ns)
{
    struct loop_reading loop = read_loop(ring);
    uint64_t head = LOAD(ring->head), lap_end = LOAD(ring->lap_end), tail = track->tail;
    size_t read_bytes = 0;
    while (tail != head) {
        size_t offset = tail & (PROFD_ABI_RING_BYTES - 8);
        if (tail == lap_end && offset) {
            tail += PROFD_ABI_RING_BYTES - offset;
            continue;
        }
        struct profd_abi_event event = {.kind = UINT16_MAX};
        if (offset + sizeof event <= PROFD_ABI_RING_BYTES)
            memcpy(&event, ring->data + offset, sizeof event);
        atomic_signal_fence(memory_order_seq_cst); /* what is checked is this copy */
        event.time_ns -= track->owner->clock_offset_ns;
        size_t bytes = sizeof event + PADDED(event.length);
        if (event.kind == PROFD_ABI_STACK)
            bytes += sizeof(struct profd_abi_frame) + PADDED(event.value);
        bool sound = head - tail <= 2 * PROFD_ABI_RING_BYTES && bytes <= head - tail &&
                     offset + bytes <= PROFD_ABI_RING_BYTES && event.length <= PROFD_ABI_TEXT_BYTES;
        if (sound && event.time_ns > until_ns && event.time_ns < clock_now_ns() + FUTURE_NS)
            break;
        if (!sound || event.time_ns > until_ns ||
            !take(track, &event, ring->data + offset + sizeof event)) {
            journal_of(track)->troubles[TROUBLE_DAMAGE]++;
            track->labels_lost = true;
            tail = head;
            break;
        }
        tail += bytes;
        read_bytes += bytes;
    }
    track->read_bytes += read_bytes;
    if (tail != track->tail)
        __atomic_store_n(&ring->tail, track->tail = tail, __ATOMIC_RELEASE);
    track_count_troubles(journal_of(track), track->troubles, ring->troubles);
    take_loop(track, &loop, tail == head ? UINT64_MAX : until_ns);
    return tail == head;
}

void track_adopt(struct track *track, const struct profd_abi_thread *thread, uint64_t now_ns)
{
    welcome(track, thread->tid);
    set_text(&track->name, thread->name.bytes, MIN(thread->name.length, PROFD_ABI_TEXT_BYTES));
    for (size_t i = 0; i < PROFD_ABI_LABELS; i++)
        set_text(&track->labels[i], thread->labels[i].bytes,
                 MIN(thread->labels[i].length, PROFD_ABI_TEXT_BYTES));
    track->label_depth = thread->label_depth;
    track->label_count = MIN(thread->label_count, PROFD_ABI_LABELS);
    track->label_set_plus_1 = 0;
    track->labelled_ns = now_ns;
    track->labels_lost = false;
    if (!track->heard && thread->loop != track->loop) {
        track->loop = thread->loop;
        track->turn_ns = now_ns;
    }
}

uint32_t track_labels(struct track *track, uint64_t time_ns)
{
    track->alive_ns = MAX(track->alive_ns, time_ns);
    if (track->labels_lost || time_ns < track->labelled_ns) {
        journal_of(track)->troubles[TROUBLE_UNLABELLED] += track->labels_lost || track->label_count;
        return 0;
    }
    if (!track->label_set_plus_1)
        track->label_set_plus_1 = journal_labels(journal_of(track), track->labels,
                                                 track->label_depth, track->label_count) +
                                  1;
    return track->label_set_plus_1 - 1;
}

static int publish_row(const struct track *track, struct profile *copy, struct profile_marker row)
{
    return journal_place(journal_of(track), &row) ? ARRAY_PUSH(&copy->markers, row) : 0;
}

static int publish_gap(const struct track *track, struct profile *copy, const struct gap *gap,
                       const char *name)
{
    struct profile_marker stall = {.thread = track->account_plus_1 - 1};
    if (!stalls_judge(&track->stalls, gap, &stall))
        return 0;
    stall.name = string_pool_intern(&copy->strings, name);
    return publish_row(track, copy, stall);
}

int track_publish(const struct track *track, struct profile *copy)
{
    if (!track->account_plus_1)
        return 0;
    int result = 0;
    ARRAY_EACH (open, &track->nested)
        result |=
            publish_row(track, copy, marker_of(track, *open, MARKER_UNFINISHED, track->alive_ns));
    ARRAY_EACH (open, &track->loose)
        result |= publish_row(track, copy, marker_of(track, *open, MARKER_INSTANT, 0));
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
