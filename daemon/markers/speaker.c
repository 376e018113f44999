#include "daemon/markers/speaker.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/markers/left_maps.h"

static void open_image(struct speaker_context *context, struct process *image, pid_t pid)
{
    context->viewing = *context->processes;
    context->viewing.closed = true;
    *image = process_view(&context->viewing, pid, 0, procfs_open(pid));
    if (image->dir >= 0)
        process_open(image, NULL);
}

static void close_image(struct process *image)
{
    process_close(image);
    cleanup_close(&image->dir);
}

/* `random` is the process's AT_RANDOM. Returns whether its memory could be read. */
static bool read_spare_word(int memory, uint64_t random, uint64_t *state)
{
    uint64_t word;
    if (memory < 0 || !random || !procfs_peek(memory, (random & ~7UL) - 8, &word, sizeof word))
        return false;
    *state = (word & PROFD_ABI_TAG_MASK) == PROFD_ABI_TAG ? word - PROFD_ABI_TAG : 0;
    return true;
}

uint64_t speaker_detect(struct speaker_context *context, pid_t pid)
{
    const struct process *known = roster_find(context->roster, pid);
    uint64_t state = 0;
    if (known && read_spare_word(known->memory, known->random_bytes, &state))
        return state;
    AUTO_CLOSE int dir = procfs_open(pid);
    AUTO_CLOSE int memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    if (read_spare_word(memory, procfs_auxv(dir, AT_RANDOM), &state))
        return state;
    /* Only another thread shows the memory of a process whose first has exited. */
    struct procfs_stat stat;
    if (dir < 0 || procfs_stat(dir, &stat) < 0 || stat.state != 'Z' || stat.threads <= 1)
        return 0;
    struct process image;
    open_image(context, &image, pid);
    read_spare_word(image.memory, image.random_bytes, &state);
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

static struct address_space *code(struct track_owner *owner)
{
    struct speaker *speaker = (struct speaker *)owner;
    uint64_t drain_ns = speaker->context->journal.intake->drain_ns;
    if (speaker->refreshed_ns != drain_ns && !speaker->ended_ns)
        process_refresh(&speaker->image);
    speaker->refreshed_ns = drain_ns;
    const struct profd_abi_seat *seat = speaker->from_hall ? speaker->channel.seat : NULL;
    if (!speaker->image.space)
        speaker->image.space = left_maps_read(speaker->context->roster, seat);
    return speaker->image.space;
}

struct speaker *speaker_create(struct speaker_context *context, pid_t pid, uint64_t state)
{
    struct speaker *speaker = calloc(1, sizeof *speaker);
    if (!speaker)
        return NULL;
    *speaker = (struct speaker){{&context->journal, pid, .welcome = speaker_welcome, .code = code},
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
        read_spare_word(speaker->image.memory, speaker->image.random_bytes, &speaker->state);
    }
    if (speaker->image.memory >= 0 && speaker->state != seat->process) {
        process_close(&speaker->image);
        speaker->ended_ns = clock_now_ns();
    }
    begin_reading(speaker);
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
        access_check_guest(owner, speaker->owner.pid, NULL) == -EPERM) {
        speaker_end(speaker, now_ns);
        return;
    }
    speaker_notice_ends(speaker, now_ns);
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
    speaker_read_records(speaker, &state);
}

size_t speaker_read(struct speaker *speaker, uint64_t until_ns)
{
    size_t most_bytes = speaker_read_tracks(speaker, until_ns);
    struct profd_abi_seat *seat = speaker->channel.seat;
    if (seat)
        track_count_troubles(&speaker->context->journal, speaker->seat_troubles, seat->troubles);
    if (seat && !speaker->ended_ns) {
        PROFD_ABI_STORE(seat->lease_ns,
                        clock_now_ns() + speaker->owner.clock_offset_ns + PROFD_ABI_LEASE_NS);
    }
    return most_bytes;
}

void speaker_let_go(struct speaker *speaker)
{
    speaker_end(speaker, clock_now_ns());
    speaker_read(speaker, clock_now_ns());
    channel_close(&speaker->channel);
}
