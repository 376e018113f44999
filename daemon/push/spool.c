#include "daemon/push/spool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "daemon/service/own_directory.h"

#define BLOCK_BYTES 4096
#define MAX_MEMORY_BYTES (8 << 20)
#define MAX_FILE_BYTES (4 << 20)
#define ATTEMPTS_A_TURN 3
#define UNFINISHED "unfinished"

struct file_name {
    char text[64];
};

static struct file_name name_of(const struct spool_entry *entry)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%015" PRIu64 "-%016" PRIx64 ".push", entry->time_unix_ms,
             entry->checksum);
    return name;
}

/* Other files are not ours, and are left alone. */
static int adopt(struct spool *spool, const char *name)
{
    char *rest;
    struct stat status;
    struct spool_entry found = {.time_unix_ms = strtoull(name, &rest, 10)};
    found.checksum = strtoull(rest + (*rest == '-'), NULL, 16);
    if (strcmp(name, name_of(&found).text) != 0 ||
        fstatat(spool->directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return 0;
    struct spool_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return -ENOMEM;
    *entry = found;
    entry->length = MIN(status.st_size, MAX_FILE_BYTES);
    spool_insert(spool, entry);
    return 0;
}

static int adopt_all(struct spool *spool)
{
    struct dirent **names;
    int count = scandirat(spool->directory, ".", &names, NULL, alphasort), result = 0;
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        result = result ?: adopt(spool, names[i]->d_name);
        free(names[i]);
    }
    free(names);
    return result;
}

int spool_open(struct spool *spool, const char *path, struct error *error)
{
    *spool = (struct spool){.entries = TAILQ_HEAD_INITIALIZER(spool->entries)};
    snprintf(spool->path, sizeof spool->path, "%s", path);
    spool->directory = own_directory_claim(path, "spool", error);
    if (spool->directory < 0)
        return spool->directory;
    unlinkat(spool->directory, UNFINISHED, 0);
    int result = adopt_all(spool);
    return result < 0 ? error_system(error, result, "cannot read the spool %s", path) : 0;
}

static void forget(struct spool *spool, struct spool_entry *entry)
{
    TAILQ_REMOVE(&spool->entries, entry, link);
    spool->count--;
    spool->bytes -= roundup(entry->length, BLOCK_BYTES);
    spool->memory_bytes -= entry->bytes ? roundup(entry->length, BLOCK_BYTES) : 0;
    free(entry->bytes);
    free(entry);
}

void spool_close(struct spool *spool)
{
    while (!TAILQ_EMPTY(&spool->entries))
        forget(spool, TAILQ_FIRST(&spool->entries));
    cleanup_close(&spool->directory);
}

struct spool_entry *spool_entry_create(char *bytes, size_t length, uint64_t time_unix_ns)
{
    struct spool_entry *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (struct spool_entry){.time_unix_ms = time_unix_ns / NS_PER_MS,
                                      .checksum = hash_bytes(bytes, length),
                                      .length = length,
                                      .bytes = bytes};
    else
        free(bytes);
    return entry;
}

int spool_write(const struct spool *spool, struct spool_entry *entry, struct error *error)
{
    int64_t result = own_directory_renew(spool->directory, spool->path, "spool", error);
    if (result < 0)
        return (int)result;
    result = own_directory_write(spool->directory, UNFINISHED, spool->directory,
                                 name_of(entry).text, entry->bytes, entry->length);
    if (result < 0)
        return error_system(error, (int)result, "cannot write to the spool %s", spool->path);
    free(TAKE(entry->bytes));
    return 0;
}

void spool_insert(struct spool *spool, struct spool_entry *entry)
{
    struct spool_entry *before = TAILQ_LAST(&spool->entries, spool_entries);
    while (before && before->time_unix_ms > entry->time_unix_ms)
        before = TAILQ_PREV(before, spool_entries, link);
    if (before)
        TAILQ_INSERT_AFTER(&spool->entries, before, entry, link);
    else
        TAILQ_INSERT_HEAD(&spool->entries, entry, link);
    spool->count++;
    spool->bytes += roundup(entry->length, BLOCK_BYTES);
    spool->memory_bytes += entry->bytes ? roundup(entry->length, BLOCK_BYTES) : 0;
}

int spool_read(const struct spool *spool, const struct spool_entry *entry, char **bytes)
{
    *bytes = malloc(entry->length + 1);
    if (!*bytes)
        return -ENOMEM;
    if (entry->bytes) {
        memcpy(*bytes, entry->bytes, entry->length);
        return 0;
    }
    AUTO_CLOSE int fd = openat(spool->directory, name_of(entry).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT && errno != EIO && errno != EACCES)
        return -errno;
    bool whole = read(fd, *bytes, entry->length) == (ssize_t)entry->length &&
                 hash_bytes(*bytes, entry->length) == entry->checksum;
    return whole ? 0 : -EBADMSG;
}

void spool_remove(struct spool *spool, struct spool_entry *entry)
{
    if (!entry->bytes)
        unlinkat(spool->directory, name_of(entry).text, 0);
    forget(spool, entry);
}

size_t spool_drop_beyond(struct spool *spool, uint64_t max_bytes)
{
    size_t count = spool->count;
    for (struct spool_entry *entry = TAILQ_FIRST(&spool->entries), *next;
         entry && (spool->bytes > max_bytes || spool->memory_bytes > MAX_MEMORY_BYTES);
         entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!entry->sending && (entry->bytes || spool->bytes > max_bytes))
            spool_remove(spool, entry);
    }
    return count - spool->count;
}

size_t spool_drop_before(struct spool *spool, uint64_t time_unix_ns)
{
    size_t count = spool->count;
    for (struct spool_entry *entry = TAILQ_FIRST(&spool->entries), *next;
         entry && entry->time_unix_ms < time_unix_ns / NS_PER_MS; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!entry->sending)
            spool_remove(spool, entry);
    }
    return count - spool->count;
}

struct spool_entry *spool_next(struct spool *spool)
{
    struct spool_entry *best = NULL, *entry;
    TAILQ_FOREACH (entry, &spool->entries, link) {
        if (!entry->held &&
            (!best || entry->attempts / ATTEMPTS_A_TURN < best->attempts / ATTEMPTS_A_TURN))
            best = entry;
        if (best && best->attempts < ATTEMPTS_A_TURN)
            break;
    }
    return best;
}

void spool_release_held(struct spool *spool)
{
    struct spool_entry *entry;
    TAILQ_FOREACH (entry, &spool->entries, link)
        entry->held = false;
}
