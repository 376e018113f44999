#include "common/history/window_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/format/input.h"
#include "common/history/trim.h"
#include "common/profile/snapshot.h"

enum {
    SLOTS = 16
};

struct slot {
    struct profile profile;
    int result;
    struct error error;
    bool ready;
};

struct reader {
    const struct history_range *range;
    const struct windows *windows;
    open_windows *open;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t begun, taken; /* counts of windows */
    struct slot slots[SLOTS];
};

/* Only gzip will do, since its checksum is what tells of damage. */
static int decode_file(const char *path, struct profile *profile, struct error *error)
{
    AUTO(input_deinit) struct input packed = {0};
    AUTO(input_deinit) struct input plain = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, -errno, "cannot open it");
    int result = input_read(&packed, fd, error);
    if (result < 0)
        return result;
    if (!packed.bytes.count ||
        input_gunzip(&plain, packed.bytes.items, packed.bytes.count, NULL) < 0)
        return error_set(error, -EBADMSG, "it is cut off or damaged");
    return snapshot_decode(profile, plain.bytes.items, plain.bytes.count, error);
}

static int read_file(const struct reader *reader, const struct window *window,
                     struct profile *profile, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", reader->range->directory,
             window_path(reader->windows, window).text);
    const struct profile_recording *recording = &profile->recording;
    int result = decode_file(path, profile, error);
    if (result == 0 && (recording->start_unix_ns != window->start_unix_ns ||
                        recording->duration_ns != window->duration_ns || recording->imported ||
                        recording->unit != UNIT_NANOSECONDS || recording->metric))
        result = error_set(error, -EBADMSG, "it does not hold what its name says");
    return result < 0 ? error_set(error, result, "%s: %s", path, error->message) : 0;
}

static int read_window(const struct reader *reader, const struct window *window,
                       struct profile *profile, struct error *error)
{
    if (window->sequence >= WINDOW_OPEN) {
        *profile = reader->open->items[window->sequence - WINDOW_OPEN];
        reader->open->items[window->sequence - WINDOW_OPEN] = (struct profile){0};
    } else {
        int result = read_file(reader, window, profile, error);
        if (result < 0)
            return result;
    }
    uint64_t start_ns = window->start_unix_ns;
    uint64_t since_ns = MAX(reader->range->since_unix_ns, start_ns) - start_ns;
    uint64_t until_ns = MIN(reader->range->until_unix_ns - start_ns, window->duration_ns);
    return since_ns || until_ns < window->duration_ns ? trim_window(profile, since_ns, until_ns)
                                                      : 0;
}

/* With the lock: reads the next window if there is room for it, and otherwise waits for a change.
 */
static void work_or_wait(struct reader *reader)
{
    if (reader->begun >= MIN(reader->windows->list.count, reader->taken + SLOTS)) {
        pthread_cond_wait(&reader->changed, &reader->lock);
        return;
    }
    size_t index = reader->begun++;
    struct slot *slot = &reader->slots[index % SLOTS];
    pthread_mutex_unlock(&reader->lock);
    slot->result =
        read_window(reader, &reader->windows->list.items[index], &slot->profile, &slot->error);
    pthread_mutex_lock(&reader->lock);
    slot->ready = true;
    pthread_cond_broadcast(&reader->changed);
}

static void *read_ahead(void *argument)
{
    struct reader *reader = argument;
    pthread_mutex_lock(&reader->lock);
    while (reader->begun < reader->windows->list.count)
        work_or_wait(reader);
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

static int take_next(struct reader *reader, window_taker *take, void *context, struct error *error)
{
    struct slot *slot = &reader->slots[reader->taken % SLOTS];
    pthread_mutex_lock(&reader->lock);
    while (!slot->ready)
        work_or_wait(reader);
    pthread_mutex_unlock(&reader->lock);
    if (slot->result < 0)
        *error = slot->error;
    int result = slot->result == -ENOMEM
                     ? -ENOMEM
                     : take(context, &reader->windows->list.items[reader->taken],
                            slot->result < 0 ? NULL : &slot->profile, error);
    profile_deinit(&slot->profile);
    *slot = (struct slot){0};
    pthread_mutex_lock(&reader->lock);
    reader->taken++;
    if (result < 0)
        reader->begun = reader->windows->list.count;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->lock);
    return result;
}

int window_reader_run(const struct history_range *range, const struct windows *windows,
                      open_windows *open, window_taker *take, void *context, struct error *error)
{
    struct reader reader = {range, windows, open, PTHREAD_MUTEX_INITIALIZER,
                            PTHREAD_COND_INITIALIZER};
    pthread_t helper;
    bool helped =
        windows->list.count > SLOTS && pthread_create(&helper, NULL, read_ahead, &reader) == 0;
    int result = 0;
    while (result == 0 && reader.taken < windows->list.count)
        result = take_next(&reader, take, context, error);
    if (helped)
        pthread_join(helper, NULL);
    for (size_t i = 0; i < SLOTS; i++)
        profile_deinit(&reader.slots[i].profile);
    return result;
}
