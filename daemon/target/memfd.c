#include "daemon/target/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/cleanup.h"

int memfd_borrow(int dir, int shown, const char *name, uint64_t bytes)
{
    char path[32], wanted[64], link[sizeof wanted] = "";
    snprintf(path, sizeof path, "fd/%d", shown);
    AUTO_CLOSE int located = openat(dir, path, O_PATH | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", located);
    snprintf(wanted, sizeof wanted, "/memfd:%s (deleted)", name);
    if (located < 0 || readlink(path, link, sizeof link - 1) < 0)
        return -errno;
    struct stat status;
    struct statfs system;
    if (strcmp(link, wanted) != 0 || fstatfs(located, &system) < 0 ||
        system.f_type != TMPFS_MAGIC || fstat(located, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_nlink)
        return -EBADF;
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0 || fstat(fd, &status) < 0)
        return -errno;
    return (uint64_t)status.st_size == bytes ? take_fd(&fd) : -EBADF;
}
