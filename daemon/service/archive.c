#include "daemon/service/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <msgpack.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/same_file.h"
#include "common/format/gzip.h"
#include "common/profile/snapshot.h"
#include "daemon/service/own_directory.h"

#define UNFINISHED ".window"
#define COMPRESSION_LEVEL 5
#define CHECKS_PER_SAVE 64

struct held_window {
    struct window window;
    int64_t closed_ns; /* CLOCK_BOOTTIME; negative if that was before the boot */
};

struct archive {
    char path[PATH_MAX];
    int directory;                  /* locked */
    struct windows names;           /* only its strings are kept */
    ARRAY(struct held_window) held; /* first written first */
    uint64_t bytes, sequence;
    uint64_t checked_sequence; /* when it last made sure that its files exist */
};

static int compare_sequences(const void *left, const void *right)
{
    const struct window *a = left, *b = right;
    return ORDER(a->sequence, b->sequence);
}

static int hold(struct archive *archive, struct window window, uint64_t age_ns)
{
    int64_t closed_ns = (int64_t)clock_read_ns(CLOCK_BOOTTIME) - (int64_t)age_ns;
    int result = ARRAY_PUSH(&archive->held, (struct held_window){window, closed_ns});
    archive->bytes += result < 0 ? 0 : window.bytes;
    archive->sequence = MAX(archive->sequence, window.sequence);
    return result;
}

static int take_stock(struct archive *archive, struct error *error)
{
    struct windows *found = &archive->names;
    int result = windows_scan(found, archive->path, NULL, true, error);
    ARRAY_SORT(&found->list, compare_sequences);
    uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    ARRAY_EACH (window, &found->list)
        if (result == 0 && hold(archive, *window, now_ns - MIN(now_ns, window_end_ns(window))) < 0)
            result = error_system(error, -ENOMEM, "cannot list %s", archive->path);
    ARRAY_FREE(&found->list);
    unlinkat(archive->directory, UNFINISHED, 0);
    return result;
}

int archive_open(const char *directory, struct archive **result, struct error *error)
{
    struct archive *archive = calloc(1, sizeof *archive);
    if (!archive)
        return error_system(error, -ENOMEM, "cannot open the history");
    snprintf(archive->path, sizeof archive->path, "%s", directory);
    archive->directory = own_directory_claim(archive->path, "history", error);
    int failure = archive->directory < 0 ? archive->directory : take_stock(archive, error);
    if (failure < 0)
        archive_close(archive);
    else
        *result = archive;
    return failure;
}

void archive_close(struct archive *archive)
{
    if (!archive)
        return;
    cleanup_close(&archive->directory);
    windows_deinit(&archive->names);
    ARRAY_FREE(&archive->held);
    free(archive);
}

bool archive_is_at(const struct archive *archive, const char *directory)
{
    struct stat ours, other;
    return !strcmp(archive->path, directory) ||
           (stat(archive->path, &ours) == 0 && stat(directory, &other) == 0 &&
            is_same_file(&ours, &other));
}

/* The gzipped snapshot, to be freed; NULL when memory is short. */
static char *pack(const struct profile *profile, size_t *bytes)
{
    AUTO(msgpack_sbuffer_destroy) msgpack_sbuffer plain = {0};
    if (snapshot_encode(profile, msgpack_sbuffer_write, &plain) < 0)
        return NULL;
    return gzip_pack(COMPRESSION_LEVEL, plain.data, plain.size, bytes);
}

static int open_folder(const struct archive *archive, const char *service)
{
    bool made = mkdirat(archive->directory, service, 0700) == 0;
    if (made ? fsync(archive->directory) < 0 : errno != EEXIST)
        return -errno;
    int folder =
        openat(archive->directory, service, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder < 0 ? -errno : folder;
}

static int write_window(struct archive *archive, const char *service, const struct profile *profile)
{
    struct window window = {profile->recording.start_unix_ns, profile->recording.duration_ns,
                            archive->sequence + 1,
                            .service = string_pool_intern(&archive->names.services, service)};
    size_t count = 0;
    AUTO_FREE char *packed = window.service ? pack(profile, &count) : NULL;
    AUTO_CLOSE int folder = packed ? open_folder(archive, service) : -ENOMEM;
    if (folder < 0)
        return folder;
    struct window_path path = window_path(&archive->names, &window);
    int64_t bytes = own_directory_write(archive->directory, UNFINISHED, folder, basename(path.text),
                                        packed, count);
    window.bytes = bytes;
    return bytes < 0 ? (int)bytes : hold(archive, window, 0);
}

int archive_save(struct archive *archive, const char *service, const struct profile *profile,
                 struct error *error)
{
    int result = own_directory_renew(archive->directory, archive->path, "history", error);
    if (result < 0)
        return result;
    result = write_window(archive, service, profile);
    return result < 0 ? error_system(error, result, "cannot save a window in %s", archive->path)
                      : 0;
}

/* One that cannot be removed is forgotten all the same, or it would cost newer ones their room. */
static int discard(struct archive *archive, const struct window *window, struct error *error)
{
    struct window_path path = window_path(&archive->names, window);
    archive->bytes -= window->bytes;
    if (unlinkat(archive->directory, path.text, 0) < 0 && errno != ENOENT)
        return error_system(error, -errno, "cannot remove %s/%s", archive->path, path.text);
    unlinkat(archive->directory, window_service(&archive->names, window), AT_REMOVEDIR);
    return 0;
}

/* The room that somebody has made by hand must not be made again, of other windows. */
static void forget_removed(struct archive *archive)
{
    if ((archive->sequence - archive->checked_sequence) * CHECKS_PER_SAVE < archive->held.count)
        return;
    archive->checked_sequence = archive->sequence;
    size_t kept = 0;
    ARRAY_EACH (each, &archive->held) {
        struct window_path path = window_path(&archive->names, &each->window);
        if (faccessat(archive->directory, path.text, F_OK, 0) < 0 && errno == ENOENT)
            archive->bytes -= each->window.bytes;
        else
            archive->held.items[kept++] = *each;
    }
    archive->held.count = kept;
}

int archive_prune(struct archive *archive, const struct history_settings *limits,
                  struct error *error)
{
    int64_t oldest_ns = (int64_t)clock_read_ns(CLOCK_BOOTTIME) - (int64_t)limits->max_age_ns;
    int result = 0;
    size_t kept = 0;
    forget_removed(archive);
    ARRAY_EACH (each, &archive->held) {
        bool last = each == archive->held.items + archive->held.count - 1;
        if (each->closed_ns < oldest_ns || (archive->bytes > limits->max_bytes && !last))
            result = discard(archive, &each->window, error) ?: result;
        else
            archive->held.items[kept++] = *each;
    }
    archive->held.count = kept;
    return result;
}

int archive_list(const struct archive *archive, const char *service, uint64_t since_unix_ns,
                 struct windows *windows)
{
    int result = string_pool_copy(&windows->services, &archive->names.services);
    ARRAY_EACH (each, &archive->held)
        if (result == 0 && window_end_ns(&each->window) > since_unix_ns &&
            (!service || !strcmp(service, window_service(windows, &each->window))))
            result = ARRAY_PUSH(&windows->list, each->window);
    return result;
}

uint64_t archive_bytes(const struct archive *archive)
{
    return archive->bytes;
}
