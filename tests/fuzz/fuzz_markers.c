/* A ring of profd.h's events, and a thread's record, that the target has filled with anything. What
 * comes of them must be a snapshot that can be read back. */
#include <msgpack.h>
#include <string.h>
#include <sys/param.h>

#include "common/profile/snapshot.h"
#include "daemon/markers/track.h"

static struct profd_abi_ring ring;
static struct address_space no_code = {.references = 1};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static pid_t welcome(struct track_owner *owner, struct track *track, pid_t inner_tid)
{
    (void)owner, (void)track;
    return inner_tid;
}

static struct address_space *code(struct track_owner *owner)
{
    (void)owner;
    return &no_code;
}

/* The first byte picks where the events lie, and whether the ring's positions are left to chance.
 * Times and kinds are mostly made plausible, or few inputs would get far. */
static uint64_t fill_ring(const uint8_t *data, size_t size)
{
    size_t control_bytes = offsetof(struct profd_abi_ring, data);
    memset(&ring, 0, control_bytes);
    memcpy(&ring, data + 1, MIN(size - 1, control_bytes));
    size_t bytes = MIN(size - 1 - MIN(size - 1, control_bytes), PROFD_ABI_RING_BYTES / 2) & ~7UL;
    uint64_t start = data[0] & 1 ? PROFD_ABI_RING_BYTES - bytes : 0;
    char *events = memcpy(ring.data + start, data + size - bytes, bytes);
    for (size_t at = 0; data[0] & 2 && at + sizeof(struct profd_abi_event) <= bytes;) {
        struct profd_abi_event *event = (void *)(events + at);
        event->time_ns %= 1 << 30;
        event->kind = at ? event->kind % (PROFD_ABI_STALL + 1) : PROFD_ABI_THREAD;
        event->length = event->kind % PROFD_ABI_STALL ? event->length % 32 : 8;
        event->value %= 128;
        at += sizeof *event + (event->length + 7) / 8 * 8;
        if (event->kind == PROFD_ABI_STACK)
            at += sizeof(struct profd_abi_frame) + (size_t)(event->value + 7) / 8 * 8;
    }
    ring.head = data[0] & 4 ? ring.head : start + bytes;
    return start;
}

static void check_snapshot(struct journal *journal, const struct track *track)
{
    struct profile copy = {0}, back = {0};
    struct error error;
    msgpack_sbuffer encoded = {0};
    struct intake *intake = journal->intake;
    if (profile_copy(&copy, &intake->store->profile) < 0 ||
        books_reconcile(intake->books, &copy, PROFILE_NONE) < 0 ||
        journal_publish(journal, &copy, true) < 0 || track_publish(track, &copy) < 0)
        abort();
    ARRAY_EACH (frame, &copy.frames)
        frame->function = 0;
    if (snapshot_encode(&copy, msgpack_sbuffer_write, &encoded) < 0 ||
        snapshot_decode(&back, encoded.data, encoded.size, &error) < 0)
        abort();
    msgpack_sbuffer_destroy(&encoded);
    profile_deinit(&back);
    profile_deinit(&copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct store store;
    struct books books = {0};
    struct intake intake;
    struct journal journal = {&intake};
    struct track_owner owner = {&journal, 1, .welcome = welcome, .code = code};
    if (!size || store_init(&store, 16) < 0 || intake_init(&intake, &store, &books, 1000) < 0)
        return 0;
    store.profile.recording.period_ns = 1;
    store.profile.recording.duration_ns = 1 << 30;
    books_add_process(&books, 1, 0);
    struct track track = {&owner, .tail = fill_ring(data, size)};
    for (uint64_t time_ns = 1 << 20; time_ns <= 1 << 30; time_ns *= 4) {
        track_read(&track, &ring, time_ns);
        if (track.tid && track_labels(&track, time_ns) > store.profile.labels.count)
            abort();
        track_judge(&track);
        store.room = data[0] >> 3 & 1 ? ROOM_NONE : ROOM_PLENTY;
    }
    struct profd_abi_thread record = {0};
    memcpy(&record, data, MIN(size, sizeof record));
    if (data[0] & 16 && record.tid > 0) {
        track_adopt(&track, &record, 1 << 30);
        track_labels(&track, 1 << 30);
    }
    track_settle(&track);
    check_snapshot(&journal, &track);
    track_end(&track);
    track_deinit(&track);
    journal_deinit(&journal);
    intake_deinit(&intake);
    books_deinit(&books);
    store_deinit(&store);
    return 0;
}
