/* A speaker's threads: which has which track, what they have set without telling, and their ends.
 */
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/markers/speaker.h"

#define ROLL_CALL_NS_PER_THREAD (500 * NS_PER_US) /* keeps it to a thousandth of a core */
enum {
    PTHREAD_BYTES = 4096, /* at most */
    GLIMPSES_PER_READ = 8,
    GLIMPSE_AGE_SHARE = 8, /* the longer a stall lasts, the more rarely it is looked at */
};

static pid_t outer_tid(const struct speaker *speaker, pid_t inner_tid)
{
    if (speaker->inner_pid == speaker->owner.pid || inner_tid == speaker->inner_pid)
        return inner_tid == speaker->inner_pid ? speaker->owner.pid : inner_tid;
    pid_list tids = {0};
    pid_t found = inner_tid; /* if it has ended already */
    procfs_threads(speaker->image.dir, &tids);
    for (size_t i = tids.count; i-- > 0;) {
        if (speaker_find_track(speaker, tids.items[i]))
            continue;
        AUTO_CLOSE int dir = procfs_open_thread(speaker->image.dir, tids.items[i]);
        struct procfs_status status;
        if (dir >= 0 && procfs_status(dir, &status) == 0 && status.inner_pid == inner_tid) {
            found = tids.items[i];
            break;
        }
    }
    ARRAY_FREE(&tids);
    return found;
}

pid_t speaker_welcome(struct track_owner *owner, struct track *track, pid_t inner_tid)
{
    struct speaker *speaker = (struct speaker *)owner;
    pid_t tid = outer_tid(speaker, inner_tid);
    if (speaker->track_index.count > 2 * speaker->tracks.count) { /* most are of ended threads */
        map_deinit(&speaker->track_index);
        ARRAY_EACH (each, &speaker->tracks)
            if (*each && (*each)->tid && map_get(&speaker->track_index, (*each)->tid) == MAP_ABSENT)
                map_put(&speaker->track_index, (*each)->tid, (*each)->index);
    }
    map_put(&speaker->track_index, tid, track->index);
    return tid;
}

static struct track *track_at(struct speaker *speaker, uint32_t index)
{
    while (speaker->tracks.count <= index)
        if (ARRAY_PUSH(&speaker->tracks, NULL) < 0)
            return NULL;
    struct track **track = &speaker->tracks.items[index];
    if (!*track && (*track = calloc(1, sizeof **track)))
        **track = (struct track){&speaker->owner, index};
    return *track;
}

static bool has_unread(const struct speaker *speaker, const struct track *track)
{
    const struct profd_abi_ring *ring = channel_ring(&speaker->channel, track->index);
    return ring && PROFD_ABI_LOAD(ring->head) != track->tail;
}

/* False if it is vacant. Both libcs keep a semaphore's value in its first word. */
static bool read_record(const struct speaker *speaker, uint64_t chunk, uint32_t index,
                        struct profd_abi_thread *thread)
{
    uint32_t vacant;
    if (!process_peek(&speaker->image, chunk + index % PROFD_ABI_CHUNK_THREADS * sizeof *thread,
                      thread, sizeof *thread))
        return false;
    memcpy(&vacant, &thread->vacant, sizeof vacant);
    return !vacant && thread->tid > 0;
}

static bool read_own_record(const struct speaker *speaker, const struct track *track,
                            struct profd_abi_thread *thread)
{
    uint64_t chunk;
    return process_peek(&speaker->image,
                        speaker->state + offsetof(struct profd_abi_process, chunks) +
                            track->index / PROFD_ABI_CHUNK_THREADS * sizeof chunk,
                        &chunk, sizeof chunk) &&
           read_record(speaker, chunk, track->index, thread);
}

static bool is_alive(const struct speaker *speaker, pid_t tid)
{
    return tgkill(speaker->owner.pid, tid, 0) == 0 || errno != ESRCH;
}

/* A forked child also has the records of its parent's threads. That of the one which forked is now
 * its first thread's, and is known by the robust futex list, which glibc keeps in a pthread. */
static bool claim_record(const struct speaker *speaker, const struct track *track,
                         struct profd_abi_thread *thread)
{
    pid_t tid = track->inner_tid == thread->tid ? track->tid : outer_tid(speaker, thread->tid);
    if (is_alive(speaker, tid))
        return true;
    uint64_t list, bytes;
    thread->tid = speaker->inner_pid;
    return syscall(SYS_get_robust_list, speaker->owner.pid, &list, &bytes) == 0 &&
           list - thread->self < PTHREAD_BYTES;
}

/* A thread tells of its name and labels at its next call, which may be long in coming. */
void speaker_read_records(struct speaker *speaker, const struct profd_abi_process *state)
{
    bool all = speaker->wants_records;
    speaker->wants_records = false;
    if (!speaker->owner.name.length && state->name.length <= PROFD_ABI_TEXT_BYTES)
        speaker->owner.name = state->name;
    for (uint32_t i = 0; i < MIN(state->thread_count, PROFD_ABI_THREADS); i++) {
        struct track *track = i < speaker->tracks.count ? speaker->tracks.items[i] : NULL;
        uint64_t chunk = (uintptr_t)state->chunks[i / PROFD_ABI_CHUNK_THREADS];
        struct profd_abi_thread thread;
        bool wanted = track ? track->labels_lost || (all && !track->heard) : all;
        if (!wanted || !read_record(speaker, chunk, i, &thread) ||
            !(track = track_at(speaker, i)) || !claim_record(speaker, track, &thread))
            continue;
        channel_grow(&speaker->channel);
        if (has_unread(speaker, track) || (thread.in_call && track->heard))
            speaker->wants_records |= !track->heard;
        else if (!track->heard || track->inner_tid == thread.tid)
            track_adopt(track, &thread, clock_now_ns());
    }
}

void speaker_notice_ends(struct speaker *speaker, uint64_t now_ns)
{
    if (now_ns < speaker->roll_call_ns)
        return;
    speaker->roll_call_ns = now_ns + speaker->tracks.count * ROLL_CALL_NS_PER_THREAD;
    ARRAY_EACH (each, &speaker->tracks) {
        struct track *track = *each;
        if (!track || !track->tid ||
            !(track->nested.count || track->loop & PROFD_ABI_BUSY || track->label_count))
            continue;
        if (is_alive(speaker, track->tid))
            track->alive_ns = now_ns;
        else if (!has_unread(speaker, track) && !speaker->context->journal.intake->waiting.count)
            track->has_ended = true;
    }
}

/* A stall off the CPU draws no samples. Returns whether it has looked. */
static bool glimpse_stall(struct speaker *speaker, struct track *track)
{
    struct intake *intake = speaker->context->journal.intake;
    uint64_t now_ns = clock_now_ns();
    if (track->loop != (PROFD_ABI_BUSY | PROFD_ABI_TELLS_IDLE) || speaker->image.memory < 0 ||
        now_ns < track->turn_ns + PROFD_ABI_STALL_NS / 2 ||
        now_ns - track->glimpsed_ns < (now_ns - track->turn_ns) / GLIMPSE_AGE_SHARE)
        return false;
    uint64_t weight_ns = now_ns - MAX(track->turn_ns, track->glimpsed_ns);
    track->glimpsed_ns = now_ns;
    AUTO_CLOSE int dir = procfs_open_thread(speaker->image.dir, track->tid);
    struct procfs_syscall before, after;
    if (dir < 0 || procfs_syscall(dir, &before) < 0 || before.running || !before.sp)
        return true;
    struct registers registers = live_stack_registers(before.sp, before.pc);
    live_stack_walk(&speaker->context->walker, &speaker->image, &registers);
    uint32_t node, account = track_account(track);
    if (intake->stack->cut != LOSS_ROWS_LATE && procfs_syscall(dir, &after) == 0 &&
        !after.running && after.sp == before.sp && after.pc == before.pc &&
        account != PROFILE_NONE &&
        store_locate(intake->store, account, speaker->image.space, intake->stack, NULL, &node) >= 0)
        stalls_see(&track->stalls, (struct stall_sighting){now_ns, weight_ns, node});
    return true;
}

size_t speaker_read_tracks(struct speaker *speaker, uint64_t until_ns)
{
    size_t most_bytes = 0, glimpses = 0;
    channel_grow(&speaker->channel);
    for (uint32_t i = 0; i < MAX(speaker->channel.ring_count, speaker->tracks.count); i++) {
        struct profd_abi_ring *ring = channel_ring(&speaker->channel, i);
        struct track *track = ring ? track_at(speaker, i) : speaker->tracks.items[i];
        if (!track)
            continue;
        pid_t tid = track->tid;
        if (ring)
            track_read(track, ring, until_ns);
        if (!speaker->ended_ns && track->loop && glimpses < GLIMPSES_PER_READ)
            glimpses += glimpse_stall(speaker, track);
        speaker->has_loop |= track->loop != 0;
        if (track->has_ended && track->tid == tid)
            track_end(track);
        else if (!speaker->context->journal.intake->waiting.count)
            track_judge(track);
        most_bytes = MAX(most_bytes, track->read_bytes);
        track->read_bytes = track->has_ended = 0;
    }
    return most_bytes;
}

/* Also that of a new thread, whose first event is yet to be read. */
static struct track *locate_track(struct speaker *speaker, pid_t tid)
{
    struct track *track = speaker_find_track(speaker, tid);
    channel_grow(&speaker->channel);
    for (uint32_t i = 0; !track && i < speaker->channel.ring_count; i++) {
        struct profd_abi_ring *ring = channel_ring(&speaker->channel, i);
        struct track *each = track_at(speaker, i);
        pid_t inner_tid = (pid_t)PROFD_ABI_LOAD(ring->tid);
        if (each && inner_tid != each->inner_tid && has_unread(speaker, each) &&
            outer_tid(speaker, inner_tid) == tid)
            track = each;
    }
    return track;
}

/* A thread cannot tell of a change while another is still taking the seat, or if it gets no ring.
 */
static void confirm_adopted_labels(const struct speaker *speaker, struct track *track)
{
    struct profd_abi_thread thread;
    track->confirmed_ns = clock_now_ns();
    track->labels_lost |=
        read_own_record(speaker, track, &thread) && thread.untold != track->untold;
}

/* Only its own ring is read: reading another could pass a sample that is yet to come. */
uint32_t speaker_labels(struct speaker *speaker, pid_t tid, uint64_t time_ns)
{
    struct track *track = locate_track(speaker, tid);
    struct profd_abi_ring *ring = track ? channel_ring(&speaker->channel, track->index) : NULL;
    if (ring)
        track_read(track, ring, time_ns);
    if (!track || track->tid != tid)
        return 0;
    if (!track->heard && time_ns > track->confirmed_ns)
        confirm_adopted_labels(speaker, track);
    return track_labels(track, time_ns);
}

uint32_t speaker_present_labels(struct speaker *speaker, pid_t tid)
{
    struct track *track = locate_track(speaker, tid);
    if (!track)
        return 0;
    if (track->heard && !has_unread(speaker, track) && !track->labels_lost)
        return track_labels(track, track->labelled_ns);
    struct profd_abi_thread thread;
    return read_own_record(speaker, track, &thread)
               ? journal_labels(&speaker->context->journal, thread.labels, thread.label_depth,
                                thread.label_count)
               : 0;
}
