#include "daemon/service/own_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/same_file.h"
#include "common/base/write_all.h"

static int make_directories(const char *path)
{
    char part[PATH_MAX];
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        if (access(part, F_OK) < 0 && mkdir(part, 0700) < 0 && errno != EEXIST)
            return -errno;
    }
    return 0;
}

int own_directory_claim(const char *path, const char *what, struct error *error)
{
    struct stat status;
    int result = make_directories(path);
    if (result < 0)
        return error_system(error, result, "cannot make the %s's directory %s", what, path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_system(error, -errno, "cannot open the %s's directory %s", what, path);
    if (status.st_uid != geteuid() || status.st_mode & 022)
        return error_set(
            error, -EPERM,
            "others can write to %s, so it cannot hold a %s; choose a directory of your own", path,
            what);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? error_set(error, -EBUSY,
                               "another profd keeps its %s in %s; give each its own directory",
                               what, path)
                   : error_system(error, -errno, "cannot lock %s", path);
    return take_fd(&fd);
}

int own_directory_renew(int fd, const char *path, const char *what, struct error *error)
{
    struct stat held, named;
    if (fstat(fd, &held) == 0 && stat(path, &named) == 0 && is_same_file(&held, &named))
        return 0;
    AUTO_CLOSE int new_fd = own_directory_claim(path, what, error);
    if (new_fd < 0)
        return new_fd;
    return dup3(new_fd, fd, O_CLOEXEC) < 0 ? error_system(error, -errno, "cannot open %s", path)
                                           : 0;
}

int64_t own_directory_write(int directory, const char *unfinished, int folder, const char *name,
                            const void *bytes, size_t count)
{
    struct stat status = {0};
    AUTO_CLOSE int fd =
        openat(directory, unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : write_all(fd, bytes, count);
    if (result == 0 && (fsync(fd) < 0 || fstat(fd, &status) < 0 ||
                        renameat(directory, unfinished, folder, name) < 0))
        result = -errno;
    if (result < 0) {
        unlinkat(directory, unfinished, 0);
        return result;
    }
    fsync(folder); /* the file is in place, whatever comes of this */
    return status.st_blocks * S_BLKSIZE;
}
