#include "daemon/service/own_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"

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
