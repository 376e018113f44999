#include "daemon/markers/source.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

static void open_image(struct source_context *context, struct process *image, pid_t pid)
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

uint64_t source_detect(struct source_context *context, pid_t pid)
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

static pid_t outer_tid(const struct source *source, pid_t inner_tid)
{
    if (source->inner_pid == source->owner.pid || inner_tid == source->inner_pid)
        return inner_tid == source->inner_pid ? source->owner.pid : inner_tid;
    pid_list tids = {0};
    pid_t found = inner_tid; /* if it has ended already */
    procfs_threads(source->image.dir, &tids);
    for (size_t i = tids.count; i-- > 0;) {
        if (source_find_track(source, tids.items[i]))
            continue;
        AUTO_CLOSE int dir = procfs_open_thread(source->image.dir, tids.items[i]);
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
    struct source *source = (struct source *)owner;
    pid_t tid = outer_tid(source, inner_tid);
    if (source->track_index.count > 2 * source->tracks.count) { /* most are of ended threads */
        map_deinit(&source->track_index);
        ARRAY_EACH (each, &source->tracks)
            if (*each && (*each)->tid && map_get(&source->track_index, (*each)->tid) == MAP_ABSENT)
                map_put(&source->track_index, (*each)->tid, (*each)->index);
    }
    map_put(&source->track_index, tid, track->index);
    return tid;
}

static struct address_space *code(struct track_owner *owner)
{
    struct source *source = (struct source *)owner;
    uint64_t drain_ns = source->context->journal.intake->drain_ns;
    if (source->refreshed_ns != drain_ns && !source->ended_ns)
        process_refresh(&source->image);
    source->refreshed_ns = drain_ns;
    if (!source->image.space)
        source->image.space = address_space_create(source->context->processes->modules);
    return source->image.space;
}

struct source *source_create(struct source_context *context, pid_t pid, uint64_t state)
{
    struct source *source = calloc(1, sizeof *source);
    if (!source)
        return NULL;
    *source = (struct source){{&context->journal, pid, .welcome = welcome, .code = code},
                              context,
                              .state = state,
                              .inner_pid = pid,
                              .wants_records = true};
    open_image(context, &source->image, pid);
    struct procfs_status status;
    if (source->image.memory >= 0 && procfs_status(source->image.dir, &status) == 0) {
        AUTO_CLOSE int self = procfs_open(getpid());
        source->inner_pid = status.inner_pid ?: pid;
        source->owner.clock_offset_ns =
            monotonic_offset_ns(source->image.dir) - monotonic_offset_ns(self);
        memcpy(source->owner.command, source->image.stat.name, sizeof source->owner.command);
    }
    return source;
}

static bool is_gone(const struct source *source)
{
    return source->image.memory >= 0 ? !process_image_stands(&source->image)
                                     : kill(source->owner.pid, 0) < 0 && errno == ESRCH;
}

static void close_channel(struct source *source)
{
    channel_close(&source->channel);
    /* A thread that was held up in a call may yet write there. */
    if (source->seat_plus_1 && source->context->hall && is_gone(source))
        hall_vacate(source->context->hall, source->seat_plus_1 - 1);
    source->seat_plus_1 = 0;
}

void source_destroy(struct source *source)
{
    ARRAY_EACH (track, &source->tracks) {
        if (!*track)
            continue;
        track_end(*track);
        track_deinit(*track);
        free(TAKE(*track));
    }
    close_channel(source);
    filters_deinit(&source->filters, source->context->tracer);
    close_image(&source->image);
    ARRAY_FREE(&source->tracks);
    map_deinit(&source->track_index);
    free(source);
}

static void begin_reading(struct source *source)
{
    const struct profd_abi_seat *seat = source->channel.seat;
    source->joined_ns = seat->joined_ns - source->owner.clock_offset_ns;
    source->offered = source->wants_records = true;
}

void source_seat(struct source *source, const struct arrival *arrival)
{
    if (channel_open(&source->channel, source->context->hall->fd, hall_seat_offset(arrival->seat)) <
        0)
        return;
    const struct profd_abi_seat *seat = source->channel.seat;
    source->seat_plus_1 = arrival->seat + 1;
    source->inner_pid = seat->inner_pid;
    if (!source->state) {
        memcpy(source->owner.command, seat->name, sizeof seat->name - 1);
        /* The image that was opened may be that of a later program. */
        source->state = source->image.memory < 0
                            ? 0
                            : read_spare_word(source->image.view, source->image.memory);
    }
    if (source->image.memory >= 0 && source->state != seat->process) {
        process_close(&source->image);
        source->ended_ns = clock_now_ns();
    }
    begin_reading(source);
}

static struct track *track_at(struct source *source, uint32_t index)
{
    while (source->tracks.count <= index)
        if (ARRAY_PUSH(&source->tracks, NULL) < 0)
            return NULL;
    struct track **track = &source->tracks.items[index];
    if (!*track && (*track = calloc(1, sizeof **track)))
        **track = (struct track){&source->owner, index};
    return *track;
}

static bool has_unread(const struct source *source, const struct track *track)
{
    const struct profd_abi_ring *ring = channel_ring(&source->channel, track->index);
    return ring && __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) != track->tail;
}

/* False if it is vacant. Both libcs keep a semaphore's value in its first word. */
static bool read_record(const struct source *source, uint64_t chunk, uint32_t index,
                        struct profd_abi_thread *thread)
{
    uint32_t vacant;
    if (!process_peek(&source->image, chunk + index % PROFD_ABI_CHUNK_THREADS * sizeof *thread,
                      thread, sizeof *thread))
        return false;
    memcpy(&vacant, &thread->vacant, sizeof vacant);
    return !vacant && thread->pid == source->inner_pid && thread->tid > 0;
}

/* A thread tells of its name and labels at its next call, which may be long in coming. */
static void read_records(struct source *source, const struct profd_abi_process *state,
                         uint64_t now_ns)
{
    bool all = source->wants_records;
    source->wants_records = false;
    if (!source->owner.name.length && state->name.length <= PROFD_ABI_TEXT_BYTES)
        source->owner.name = state->name;
    for (uint32_t i = 0; i < MIN(state->thread_count, PROFD_ABI_THREADS); i++) {
        struct track *track = i < source->tracks.count ? source->tracks.items[i] : NULL;
        uint64_t chunk = (uintptr_t)state->chunks[i / PROFD_ABI_CHUNK_THREADS];
        struct profd_abi_thread thread;
        if (!(track && track->heard ? track->labels_lost : all) ||
            !read_record(source, chunk, i, &thread) || !(track = track_at(source, i)))
            continue;
        channel_grow(&source->channel);
        if (thread.in_call || has_unread(source, track))
            source->wants_records |= !track->heard;
        else if (!track->heard || track->inner_tid == thread.tid)
            track_adopt(track, &thread, now_ns);
    }
}

static void notice_ends(struct source *source, uint64_t now_ns)
{
    ARRAY_EACH (each, &source->tracks) {
        struct track *track = *each;
        if (!track || !track->tid ||
            !(track->nested.count || track->loop & PROFD_ABI_BUSY || track->label_count))
            continue;
        if (tgkill(source->owner.pid, track->tid, 0) == 0 || errno != ESRCH)
            track->alive_ns = now_ns;
        else if (!has_unread(source, track) && !source->context->journal.intake->waiting.count)
            track->has_ended = true;
    }
}

void source_look(struct source *source, uint64_t now_ns)
{
    const struct credentials *owner = &source->context->processes->owner;
    struct profd_abi_process state;
    source->looked_ns = now_ns;
    if (source->ended_ns)
        return;
    /* A program can shut its user out. */
    if (is_gone(source) || (source->image.memory < 0 && !source->channel.seat) ||
        (!access_is_admin(owner) && access_check(owner, source->owner.pid, NULL) == -EPERM)) {
        source_let_go(source, now_ns);
        return;
    }
    notice_ends(source, now_ns);
    if (!process_peek(&source->image, source->state, &state, sizeof state))
        return;
    bool ours = offer_make(source, &state, now_ns);
    if (source->channel.seat && (!ours || !state.gate)) { /* it was taken over, or has lapsed */
        source_let_go(source, now_ns);
        return;
    }
    source->offered = ours;
    if (!ours)
        return;
    if (state.strangers)
        profile_add_note(&source->context->journal.intake->store->profile,
                         "Some of %s's libraries were built with another version of profd.h, or "
                         "have a libc of their own. Their markers and labels are not recorded.",
                         source->owner.command);
    if (!source->channel.seat && state.gate && state.shown_fd_plus_1 &&
        channel_open_shown(&source->channel, source->image.view, state.shown_fd_plus_1 - 1) == 0)
        begin_reading(source);
    read_records(source, &state, now_ns);
}

/* A stall off the CPU draws no samples. */
static void glimpse_stall(struct source *source, struct track *track)
{
    struct intake *intake = source->context->journal.intake;
    uint64_t now_ns = clock_now_ns();
    if (track->loop != (PROFD_ABI_BUSY | PROFD_ABI_TELLS_IDLE) || source->image.memory < 0 ||
        now_ns < track->turn_ns + PROFD_ABI_STALL_NS / 2)
        return;
    uint64_t weight_ns = now_ns - MAX(track->turn_ns, track->glimpsed_ns);
    track->glimpsed_ns = now_ns;
    AUTO_CLOSE int dir = procfs_open_thread(source->image.dir, track->tid);
    struct procfs_syscall before, after;
    if (dir < 0 || procfs_syscall(dir, &before) < 0 || before.running || !before.sp)
        return;
    struct registers registers = live_stack_registers(before.sp, before.pc);
    live_stack_walk(&source->context->walker, &source->image, &registers);
    uint32_t node, account = track_account(track);
    if (intake->stack->cut != LOSS_ROWS_LATE && procfs_syscall(dir, &after) == 0 &&
        !after.running && after.sp == before.sp && after.pc == before.pc &&
        account != PROFILE_NONE &&
        store_locate(intake->store, account, source->image.space, intake->stack, NULL, &node) >= 0)
        stalls_see(&track->stalls, (struct stall_sighting){now_ns, weight_ns, node});
}

size_t source_read(struct source *source, uint64_t until_ns)
{
    size_t most_bytes = 0;
    channel_grow(&source->channel);
    for (uint32_t i = 0; i < MAX(source->channel.ring_count, source->tracks.count); i++) {
        struct profd_abi_ring *ring = channel_ring(&source->channel, i);
        struct track *track = ring ? track_at(source, i) : source->tracks.items[i];
        if (!track)
            continue;
        pid_t tid = track->tid;
        if (ring)
            track_read(track, ring, until_ns);
        if (!source->ended_ns && track->loop)
            glimpse_stall(source, track);
        source->has_loop |= track->loop != 0;
        if (track->has_ended && track->tid == tid)
            track_end(track);
        else if (!source->context->journal.intake->waiting.count)
            track_judge(track);
        most_bytes = MAX(most_bytes, track->read_bytes);
        track->read_bytes = track->has_ended = 0;
    }
    struct profd_abi_seat *seat = source->channel.seat;
    if (seat) {
        track_count_troubles(&source->context->journal, source->seat_troubles, seat->troubles);
        __atomic_store_n(&seat->lease_ns,
                         clock_now_ns() + source->owner.clock_offset_ns + PROFD_ABI_LEASE_NS,
                         __ATOMIC_RELEASE);
    }
    return most_bytes;
}

void source_let_go(struct source *source, uint64_t time_ns)
{
    source->ended_ns = source->ended_ns ?: time_ns;
    source_read(source, clock_now_ns());
    close_channel(source);
}

/* Also that of a new thread, whose first event is yet to be read. */
static struct track *locate_track(struct source *source, pid_t tid)
{
    struct track *track = source_find_track(source, tid);
    if (!track)
        channel_grow(&source->channel);
    for (uint32_t i = 0; !track && i < source->channel.ring_count; i++) {
        struct profd_abi_ring *ring = channel_ring(&source->channel, i);
        struct track *each = track_at(source, i);
        pid_t inner_tid = (pid_t)__atomic_load_n(&ring->tid, __ATOMIC_ACQUIRE);
        if (each && inner_tid != each->inner_tid && has_unread(source, each) &&
            outer_tid(source, inner_tid) == tid)
            track = each;
    }
    return track;
}

/* Only its own ring is read: reading another could pass a sample that is yet to come. */
uint32_t source_labels(struct source *source, pid_t tid, uint64_t time_ns)
{
    struct track *track = locate_track(source, tid);
    struct profd_abi_ring *ring = track ? channel_ring(&source->channel, track->index) : NULL;
    if (ring)
        track_read(track, ring, time_ns);
    return track && track->tid == tid ? track_labels(track, time_ns) : 0;
}

uint32_t source_present_labels(struct source *source, pid_t tid)
{
    struct track *track = locate_track(source, tid);
    if (!track)
        return 0;
    if (!has_unread(source, track) && !track->labels_lost)
        return track_labels(track, track->labelled_ns);
    uint64_t chunk;
    struct profd_abi_thread thread;
    return process_peek(&source->image,
                        source->state + offsetof(struct profd_abi_process, chunks) +
                            track->index / PROFD_ABI_CHUNK_THREADS * sizeof chunk,
                        &chunk, sizeof chunk) &&
                   read_record(source, chunk, track->index, &thread)
               ? journal_labels(&source->context->journal, thread.labels, thread.label_depth,
                                thread.label_count)
               : 0;
}
