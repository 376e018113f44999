#include "daemon/target/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"

enum way {
    BY_MAPPING, /* the only one that needs a capability */
    UNDER_ITS_ROOT,
    AS_ITS_PROGRAM,
    UNDER_OUR_ROOT,
    WAY_COUNT
};

/* Overlay file systems and btrfs show another device in maps than in stat. But a path and an inode
 * number can be arranged, so such a file needs the kernel's word, or must be no secret. */
static bool may_differ_in_device(enum way way, int dir, const uid_t *owner, const struct stat *file)
{
    struct stat process;
    if (way != UNDER_ITS_ROOT)
        return way == BY_MAPPING || (way == AS_ITS_PROGRAM && !owner);
    if (file->st_mode & S_IROTH)
        return true;
    return owner ? file->st_uid == *owner
                 : fstat(dir, &process) == 0 && file->st_uid == process.st_uid;
}

static bool is_open_to_all(int fd, mode_t kind, mode_t rights, struct stat *status)
{
    return fstat(fd, status) == 0 && (status->st_mode & (S_IFMT | rights)) == (kind | rights);
}

bool mapped_file_is_public(const struct maps_entry *entry)
{
    AUTO_FREE char *path = entry->path[0] == '/' ? strdup(entry->path) : NULL;
    AUTO_CLOSE int fd = path ? open("/", O_PATH | O_CLOEXEC) : -1;
    struct stat status;
    for (char *rest = path ? path + 1 : NULL; rest;) {
        AUTO_CLOSE int folder = take_fd(&fd);
        if (!is_open_to_all(folder, S_IFDIR, 0111, &status))
            return false;
        fd = openat(folder, strsep(&rest, "/"), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return is_open_to_all(fd, S_IFREG, 0444, &status) && status.st_ino == entry->inode &&
           status.st_dev == entry->device;
}

int mapped_file_locate(int dir, const struct maps_entry *entry, const uid_t *owner,
                       struct stat *status)
{
    char mapped[64], rooted[PATH_MAX + 8];
    snprintf(mapped, sizeof mapped, "map_files/%" PRIx64 "-%" PRIx64, entry->start, entry->end);
    snprintf(rooted, sizeof rooted, "root%s", entry->path);
    const char *names[WAY_COUNT] = {mapped, rooted, "exe", entry->path};
    for (enum way way = 0; way < WAY_COUNT && entry->inode != MAPPED_FILE_NO_INODE; way++) {
        AUTO_CLOSE int fd = openat(dir, names[way], O_PATH | O_CLOEXEC);
        if (fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
            status->st_ino == entry->inode &&
            (status->st_dev == entry->device || may_differ_in_device(way, dir, owner, status)))
            return take_fd(&fd);
    }
    return -ENOENT;
}
