#include "daemon/markers/speaker.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define ROLL_CALL_NS_PER_THREAD (500 * NS_PER_US) /* keeps it to a thousandth of a core */
enum {
    PTHREAD_BYTES = 4096, /* at most */
    GLIMPSES_PER_READ = 8,
    GLIMPSE_AGE_SHARE = 8, /* the longer a stall lasts, the more rarely it is looked at */
};

static void open_image(struct speaker_context *context, struct process *image, pid_t pid)
{
    context->viewing = *context->processes;
    context->viewing.closed = true;
    *image = (struct process){.context = &context->viewing,
                              .pid = pid,
                              .dir = procfs_open(pid),
                              .memory = -1,
                              .view = -1};
    if (image->dir >= 0)
        process_open(image, NULL);
}

static void close_image(struct process *image)
{
    process_close(image);
    cleanup_close(&image->dir);
}

static uint64_t read_spare_word(int dir, int memory)
{
    uint64_t random = procfs_auxv(dir, AT_RANDOM), word;
    return random &&
                   pread(memory, &word, sizeof word, (off_t)((random & ~7UL) - 8)) == sizeof word &&
                   (word & PROFD_ABI_TAG_MASK) == PROFD_ABI_TAG
               ? word - PROFD_ABI_TAG
               : 0;
}

uint64_t speaker_detect(struct speaker_context *context, pid_t pid)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    AUTO_CLOSE int memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    char byte;
    if (memory >= 0 && pread(memory, &byte, 1, 0) != 0)
        return read_spare_word(dir, memory);
    /* Only another thread shows the memory of a process whose first has exited. */
    struct procfs_stat stat;
    if (dir < 0 || procfs_stat(dir, &stat) < 0 || stat.state != 'Z' || stat.threads <= 1)
        return 0;
    struct process image;
    open_image(context, &image, pid);
    uint64_t state = image.memory < 0 ? 0 : read_spare_word(image.view, image.memory);
    close_image(&image);
    return state;
}

static int64_t monotonic_offset_ns(int dir)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    char *line = dir >= 0 && procfs_read(dir, "timens_offsets", &text) == 0
                     ? strstr(text.items, "monotonic ")
                     : NULL;
    if (!line)
        return 0;
    int64_t seconds = strtoll(strchr(line, ' '), &line, 10);
    return seconds * (int64_t)NS_PER_S + strtoll(line, NULL, 10);
}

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

static pid_t welcome(struct track_owner *owner, struct track *track, pid_t inner_tid)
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

/* The mappings that a process has left in its seat. Their paths are its word, which will do only
 * where it could read all that profd can: it has had the right to open the hall. */
static struct address_space *read_left_maps(const struct speaker *speaker)
{
    const struct profd_abi_seat *seat = speaker->channel.seat;
    struct address_space *space = address_space_create(speaker->context->processes->modules);
    if (!space || !speaker->from_hall || !seat ||
        !access_is_admin(&speaker->context->processes->owner))
        return space;
    AUTO_FREE char *text = strndup(seat->maps, sizeof seat->maps);
    struct maps_entry entry;
    for (char *cursor = text; cursor && maps_next(&cursor, &entry);)
        if (entry.access[2] == 'x' && entry.inode && entry.start < entry.end)
            address_space_add(space, -1, &entry, NULL);
    address_space_seal(space, 0);
    return space;
}

static struct address_space *code(struct track_owner *owner)
{
    struct speaker *speaker = (struct speaker *)owner;
    uint64_t drain_ns = speaker->context->journal.intake->drain_ns;
    if (speaker->refreshed_ns != drain_ns && !speaker->ended_ns)
        process_refresh(&speaker->image);
    speaker->refreshed_ns = drain_ns;
    if (!speaker->image.space)
        speaker->image.space = read_left_maps(speaker);
    return speaker->image.space;
}

struct speaker *speaker_create(struct speaker_context *context, pid_t pid, uint64_t state)
{
    struct speaker *speaker = calloc(1, sizeof *speaker);
    if (!speaker)
        return NULL;
    *speaker = (struct speaker){{&context->journal, pid, .welcome = welcome, .code = code},
                                context,
                                .state = state,
                                .inner_pid = pid,
                                .wants_records = true};
    open_image(context, &speaker->image, pid);
    struct procfs_status status;
    if (speaker->image.memory >= 0 && procfs_status(speaker->image.dir, &status) == 0) {
        AUTO_CLOSE int self = procfs_open(getpid());
        speaker->inner_pid = status.inner_pid ?: pid;
        speaker->owner.clock_offset_ns =
            monotonic_offset_ns(speaker->image.dir) - monotonic_offset_ns(self);
        memcpy(speaker->owner.command, speaker->image.stat.name, sizeof speaker->owner.command);
    }
    return speaker;
}

static bool is_gone(const struct speaker *speaker)
{
    return speaker->image.memory >= 0 ? !process_image_stands(&speaker->image)
                                      : kill(speaker->owner.pid, 0) < 0 && errno == ESRCH;
}

void speaker_destroy(struct speaker *speaker)
{
    ARRAY_EACH (track, &speaker->tracks) {
        if (!*track)
            continue;
        track_end(*track);
        track_deinit(*track);
        free(TAKE(*track));
    }
    channel_close(&speaker->channel);
    filters_deinit(&speaker->filters, speaker->context->tracer);
    close_image(&speaker->image);
    ARRAY_FREE(&speaker->tracks);
    map_deinit(&speaker->track_index);
    free(speaker);
}

static void begin_reading(struct speaker *speaker)
{
    const struct profd_abi_seat *seat = speaker->channel.seat;
    speaker->joined_ns = seat->joined_ns - speaker->owner.clock_offset_ns;
    speaker->offered = speaker->wants_records = true;
}

void speaker_seat(struct speaker *speaker, const struct arrival *arrival)
{
    if (channel_open(&speaker->channel, arrival->fd) < 0)
        return;
    const struct profd_abi_seat *seat = speaker->channel.seat;
    speaker->from_hall = true;
    speaker->inner_pid = seat->inner_pid;
    if (!speaker->state) {
        memcpy(speaker->owner.command, seat->name, sizeof seat->name - 1);
        /* The image that was opened may be that of a later program. */
        speaker->state = speaker->image.memory < 0
                             ? 0
                             : read_spare_word(speaker->image.view, speaker->image.memory);
    }
    if (speaker->image.memory >= 0 && speaker->state != seat->process) {
        process_close(&speaker->image);
        speaker->ended_ns = clock_now_ns();
    }
    begin_reading(speaker);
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
    return ring && __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) != track->tail;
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

/* A forked child also has the records of its parent's threads. That of the one which forked is now
 * its first thread's, and is known by the robust futex list, which glibc keeps in a pthread. */
static bool claim_record(const struct speaker *speaker, const struct track *track,
                         struct profd_abi_thread *thread)
{
    pid_t tid = track->inner_tid == thread->tid ? track->tid : outer_tid(speaker, thread->tid);
    if (tgkill(speaker->owner.pid, tid, 0) == 0 || errno != ESRCH)
        return true;
    uint64_t list, bytes;
    thread->tid = speaker->inner_pid;
    return syscall(SYS_get_robust_list, speaker->owner.pid, &list, &bytes) == 0 &&
           list - thread->self < PTHREAD_BYTES;
}

/* A thread tells of its name and labels at its next call, which may be long in coming. */
static void read_records(struct speaker *speaker, const struct profd_abi_process *state,
                         uint64_t now_ns)
{
    bool all = speaker->wants_records;
    speaker->wants_records = false;
    if (!speaker->owner.name.length && state->name.length <= PROFD_ABI_TEXT_BYTES)
        speaker->owner.name = state->name;
    for (uint32_t i = 0; i < MIN(state->thread_count, PROFD_ABI_THREADS); i++) {
        struct track *track = i < speaker->tracks.count ? speaker->tracks.items[i] : NULL;
        uint64_t chunk = (uintptr_t)state->chunks[i / PROFD_ABI_CHUNK_THREADS];
        struct profd_abi_thread thread;
        if (!(track && track->heard ? track->labels_lost : all) ||
            !read_record(speaker, chunk, i, &thread) || !(track = track_at(speaker, i)) ||
            !claim_record(speaker, track, &thread))
            continue;
        channel_grow(&speaker->channel);
        if (thread.in_call || has_unread(speaker, track))
            speaker->wants_records |= !track->heard;
        else if (!track->heard || track->inner_tid == thread.tid)
            track_adopt(track, &thread, now_ns);
    }
}

static void notice_ends(struct speaker *speaker, uint64_t now_ns)
{
    if (now_ns < speaker->roll_call_ns)
        return;
    speaker->roll_call_ns = now_ns + speaker->tracks.count * ROLL_CALL_NS_PER_THREAD;
    ARRAY_EACH (each, &speaker->tracks) {
        struct track *track = *each;
        if (!track || !track->tid ||
            !(track->nested.count || track->loop & PROFD_ABI_BUSY || track->label_count))
            continue;
        if (tgkill(speaker->owner.pid, track->tid, 0) == 0 || errno != ESRCH)
            track->alive_ns = now_ns;
        else if (!has_unread(speaker, track) && !speaker->context->journal.intake->waiting.count)
            track->has_ended = true;
    }
}

void speaker_look(struct speaker *speaker, uint64_t now_ns)
{
    const struct credentials *owner = &speaker->context->processes->owner;
    struct profd_abi_process state;
    speaker->looked_ns = now_ns;
    if (speaker->ended_ns)
        return;
    /* A program can shut its user out. */
    if (is_gone(speaker) || (speaker->image.memory < 0 && !speaker->channel.seat) ||
        (!access_is_admin(owner) && access_check(owner, speaker->owner.pid, NULL) == -EPERM)) {
        speaker_end(speaker, now_ns);
        return;
    }
    notice_ends(speaker, now_ns);
    if (!process_peek(&speaker->image, speaker->state, &state, sizeof state))
        return;
    bool ours = offer_make(speaker, &state, now_ns);
    if (speaker->channel.seat && (!ours || !state.gate)) { /* it was taken over, or has lapsed */
        if (!ours)
            profile_add_note(&speaker->context->journal.intake->store->profile,
                             "For a while, another recording had the markers and labels of %s.",
                             speaker->owner.command);
        speaker_end(speaker, now_ns);
        return;
    }
    speaker->offered = ours;
    if (!ours)
        return;
    if (state.strangers)
        profile_add_note(&speaker->context->journal.intake->store->profile,
                         "Some of %s's libraries were built with another version of profd.h, or "
                         "have a libc of their own. Their markers and labels are not recorded.",
                         speaker->owner.command);
    if (!speaker->channel.seat && state.gate && state.shown_fd_plus_1 &&
        channel_open_shown(&speaker->channel, speaker->image.view, state.shown_fd_plus_1 - 1) == 0)
        begin_reading(speaker);
    read_records(speaker, &state, now_ns);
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

size_t speaker_read(struct speaker *speaker, uint64_t until_ns)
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
    struct profd_abi_seat *seat = speaker->channel.seat;
    if (seat)
        track_count_troubles(&speaker->context->journal, speaker->seat_troubles, seat->troubles);
    if (seat && !speaker->ended_ns) {
        __atomic_store_n(&seat->lease_ns,
                         clock_now_ns() + speaker->owner.clock_offset_ns + PROFD_ABI_LEASE_NS,
                         __ATOMIC_RELEASE);
    }
    return most_bytes;
}

void speaker_let_go(struct speaker *speaker)
{
    speaker_end(speaker, clock_now_ns());
    speaker_read(speaker, clock_now_ns());
    channel_close(&speaker->channel);
}

/* Also that of a new thread, whose first event is yet to be read. */
static struct track *locate_track(struct speaker *speaker, pid_t tid)
{
    struct track *track = speaker_find_track(speaker, tid);
    channel_grow(&speaker->channel);
    for (uint32_t i = 0; !track && i < speaker->channel.ring_count; i++) {
        struct profd_abi_ring *ring = channel_ring(&speaker->channel, i);
        struct track *each = track_at(speaker, i);
        pid_t inner_tid = (pid_t)__atomic_load_n(&ring->tid, __ATOMIC_ACQUIRE);
        if (each && inner_tid != each->inner_tid && has_unread(speaker, each) &&
            outer_tid(speaker, inner_tid) == tid)
            track = each;
    }
    return track;
}

/* Only its own ring is read: reading another could pass a sample that is yet to come. */
uint32_t speaker_labels(struct speaker *speaker, pid_t tid, uint64_t time_ns)
{
    struct track *track = locate_track(speaker, tid);
    struct profd_abi_ring *ring = track ? channel_ring(&speaker->channel, track->index) : NULL;
    if (ring)
        track_read(track, ring, time_ns);
    return track && track->tid == tid ? track_labels(track, time_ns) : 0;
}

uint32_t speaker_present_labels(struct speaker *speaker, pid_t tid)
{
    struct track *track = locate_track(speaker, tid);
    if (!track)
        return 0;
    if (!has_unread(speaker, track) && !track->labels_lost)
        return track_labels(track, track->labelled_ns);
    uint64_t chunk;
    struct profd_abi_thread thread;
    return process_peek(&speaker->image,
                        speaker->state + offsetof(struct profd_abi_process, chunks) +
                            track->index / PROFD_ABI_CHUNK_THREADS * sizeof chunk,
                        &chunk, sizeof chunk) &&
                   read_record(speaker, chunk, track->index, &thread)
               ? journal_labels(&speaker->context->journal, thread.labels, thread.label_depth,
                                thread.label_count)
               : 0;
}
